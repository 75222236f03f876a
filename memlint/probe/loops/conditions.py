"""Predicts the step at which a comparison such as `step % 500 == 0` or `epoch >= 10` comes out the other way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from .idle_hooks import TESTS
from .sources import Place, TestSource

_LONGEST_WAIT_FOR_TICKS = 200
"""In steps. A countdown may tick only once in many, as one of updates does while gradients accumulate."""


@dataclass(eq=False)
class Condition:
    """One comparison in the user's code, brought to the form `value <test> 0`, or `value % modulus == 0`."""

    place: Place
    source: TestSource
    test: str
    modulus: int = 0
    marks: Sequence[int] = (0,)
    """The values that it asks for: several for `in`."""
    operands: tuple[float, float] = (0, 0)
    offset: float = 0
    """Makes up for skipped steps that the script's own counter has not followed."""
    forced: bool | None = None
    """The outcome of its next evaluation."""
    first_outcome: bool | None = None
    is_by_chance: bool = False
    """It compares a value that the loop computes, such as an accuracy."""
    follows_values: bool = False
    """Its syntax shows as much, before it has been seen to move."""
    bar: float | None = None
    """The operand that has stayed the same while the other moved."""
    is_true_below_its_bar: bool = False
    is_quiet: bool = False
    """Its rare branch has been seen to keep nothing."""
    is_counter: bool = False
    times_owed: int = 0
    """For which its repeatable branch would have run in skipped steps."""
    rises: set[float] = field(default_factory=set)
    """Of a length, between two evaluations with no jump in between."""
    was_unheard: bool = False
    """Steps were run since its latest evaluation that nobody listened to."""
    _raw: float | None = None
    _first: float = 0
    _missed: float = 0
    _stride: float = 0

    def value_of(self, raw: float) -> float:
        self._first = raw if self._raw is None else self._first
        moved, self._raw = raw - (raw if self._raw is None else self._raw), raw
        self.is_by_chance |= bool(moved)
        if moved > 0 and not (self._missed or self.was_unheard) and self.source.measures_length:
            self.rises.add(moved)
        if self._missed and 0 <= moved / (self._missed + self._stride) < 1 - 1e-9:
            lag = self._missed + self._stride - moved if self._stride else self._missed * (moved / self._missed < 0.5)
            self.offset += round(lag) if type(raw) is int else lag
        elif self.offset and moved * self.offset < 0:  # it has started over, by being set or by a subtraction
            self.offset *= abs(raw + self.offset - self._first) < abs(raw - self._first)
        self._missed, self.was_unheard = 0, False
        return raw + self.offset

    def note_operands(self, left: float, right: float) -> None:
        has_moved = left != self.operands[0], right != self.operands[1]
        self.bar = {(True, False): right, (False, True): left}.get(has_moved)
        self.is_true_below_its_bar = (self.test in ("Lt", "LtE")) == has_moved[0]
        self.operands = left, right

    def share_below_its_bar(self) -> float | None:
        """If the other operand is drawn evenly from 0 to 1."""
        return self.bar if all(0 < each < 1 for each in self.operands) and not self.is_momentary else None

    def skip(self, distance: float, stride: float) -> None:
        """`stride` is what one more step adds, where that is known."""
        self._missed, self._stride = self._missed + distance, stride

    @property
    def is_momentary(self) -> bool:
        """It comes out the other way for one step only."""
        return self.test in ("Eq", "NotEq", "In", "NotIn")

    @property
    def is_a_draw(self) -> bool:
        """Its turns follow no period."""
        return self.source.origins.are_a_uniform_draw and not self.modulus and self.share_below_its_bar() is not None

    @property
    def evicts(self) -> bool:
        """As `while len(cache) > size:` does before a `del`, for a length that has moved and is within that size."""
        source, is_within = self.source, self.is_by_chance and self.operands[0] <= self.operands[1]
        if self.test == "Eq":  # it cannot be stepped past, one item at a time
            return is_within and self.rises == {1} and source.arms[True].empties
        return is_within and self.test in ("Gt", "GtE") and (source.arms[True].only_takes_away or source.ends_loop)

    @property
    def may_be_stepped_past(self) -> bool:
        """As `if len(kept) == size: kept.clear()` may, if other code adds to the list too."""
        is_exact = self.test == "Eq" and not self.modulus and self.source.trims and self.operands[1] > 1
        return is_exact and len(self.rises) > 1 and not self.source.ends_loop and self.source.arms[True].empties

    @property
    def rare_outcome(self) -> bool:
        return self.test in ("Eq", "In")


@dataclass
class Trend:
    """How a condition's value moves with the steps of one pass."""

    condition: Condition
    points: list[tuple[int, float]] = field(default_factory=list)
    """The last three steps that evaluated it, each with its last value."""
    is_nested: bool = False
    """It moves within a step too, in an inner loop."""
    visits: int = 0
    due_at: int | None = None
    misses: int = 0
    """Steps at which it was due, and that did not evaluate it, as when its period has been changed."""
    turns: list[int] = field(default_factory=list)
    """The steps at which it came out otherwise than in the two before."""
    rare_outcome: bool | None = None
    is_awaited: bool = False
    """A branch inside it is to be forced at its next visit."""
    has_kept: bool = False
    has_raised_the_peak: bool = False
    has_freed: bool = False
    has_widened: bool = False
    """Since its latest visit, the steps take more than they did before."""
    before_visit: tuple[int, int] = (0, 0)
    """What the loop kept, and how high a step rose."""
    _outcomes: list[bool] = field(default_factory=list)

    @property
    def recurs(self) -> bool:
        """By a remainder, or as a countdown does that is set back each time."""
        return bool(self.condition.modulus) or len(self.turns) > 1

    @property
    def is_of_a_constant(self) -> bool:
        """As `if width % 2:` is, which has the form of a periodic branch."""
        is_still = len(self.points) == 3 and len({value for _, value in self.points}) == 1
        return is_still and bool(self.condition.modulus) and not (self.is_nested or self.condition.is_counter)

    @property
    def has_just_gone_past(self) -> bool:
        """It has turned and moved on in the same line, so that turn does not come again."""
        if len(self.points) < 3 or self.condition.modulus or self.is_nested or not (slope := self.slope):
            return False
        before, at = (value * slope for _, value in self.points[:2])
        turns_at_zero = self.condition.is_momentary or (self.condition.test in ("GtE", "Lt")) == (slope > 0)
        return before < 0 <= at if turns_at_zero else before <= 0 < at

    @property
    def is_spent(self) -> bool:
        """It is a quota that has run out, and that no longer lets a loop take anything away."""
        source = self.condition.source
        return bool(self.turns) and source.ends_loop and source.names_counter and not source.measures_length

    @property
    def steps_over_its_mark(self) -> bool:
        """As `len(queue) == 4096` does, where each step adds 12."""
        condition, value = self.condition, self.points[-1][1]
        return condition.test == "Eq" and not (condition.modulus or self.is_nested) and bool(value % self.slope)

    @property
    def needs_every_visit(self) -> bool:
        source = self.condition.source
        return (self.has_kept or source.is_a_ramp) and source.guards_work and not source.is_repeatable

    def is_starting_over(self, step: int) -> bool:
        """It has just been set back, and takes three ticks to show its slope again."""
        if not self.turns or not self.condition.is_counter:
            return False
        is_back = self._outcomes[-1:] != [self.rare_outcome] or self.turns[-1] == self.points[-1][0]
        is_slow = not self.is_nested and (len(self.turns) < 2 or self.period > 8)
        is_early = self.points[0][0] <= self.turns[-1] and step - self.turns[-1] <= _LONGEST_WAIT_FOR_TICKS
        return is_early and is_back and is_slow

    def force_a_turn(self) -> None:
        condition = self.condition
        is_true = not condition.rare_outcome if condition.is_momentary else TESTS[condition.test](self.points[-1][1], 0)
        condition.forced = not is_true

    def is_rare(self, step: int, outcome: bool) -> bool:
        """Call this before `add`."""
        if self.condition.modulus:
            return outcome == self.condition.rare_outcome
        if self.points and self.points[-1][0] == step:
            return False
        if self._outcomes == [not outcome] * 2 and self.rare_outcome in (None, outcome):
            self.rare_outcome = outcome
            self.turns.append(step)
        self._outcomes = [*self._outcomes[-1:], outcome]
        return self.recurs and outcome == self.rare_outcome and not self.is_nested

    def forget_if_stalled(self, step: int) -> None:
        """A cache's length is tested on each miss, and its first misses only happen to lie on a line."""
        if len(self.points) > 1 and step - self.points[-1][0] > 3 * (self.points[-1][0] - self.points[-2][0]):
            self.points = self.points[-1:]

    def add(self, step: int, value: float) -> None:
        if self.points and self.points[-1][0] == step:
            self.is_nested |= self.points.pop()[1] != value
        self.points = [*self.points[-2:], (step, value)]

    @property
    def slope(self) -> float:
        """0 unless it moves in a straight line."""
        pairs = zip(self.points, self.points[1:], strict=False)
        slopes = [(value - earlier) / (step - before) for (before, earlier), (step, value) in pairs]
        if not slopes or not math.isclose(slope := slopes[-1], slopes[0], rel_tol=1e-6):
            return 0
        self.condition.is_counter |= len(self.points) == 3 and slope != 0
        is_sparse = self.points[-1][0] - self.points[-2][0] > 1 and self.condition.source.names_counter
        return slope if abs(slope) == 1 or self.condition.is_counter or is_sparse else 0

    @property
    def tick(self) -> int:
        """The steps between two evaluations, unless that is too long to wait for."""
        steps = min(after - before for (before, _), (after, _) in pairwise(self.points))
        return steps if steps <= _LONGEST_WAIT_FOR_TICKS // 3 else 1

    @property
    def period(self) -> int:
        slope, modulus = self.slope, self.condition.modulus
        if not modulus:
            return self.turns[1] - self.turns[0]
        if self.is_nested or slope % 1:
            return max(1, round(modulus / abs(slope))) if slope else 1
        return modulus // math.gcd(modulus, int(slope))

    def next_change(self, first: int) -> int | None:
        """The earliest step from `first` on at which the outcome is another."""
        if not (slope := self.slope):
            return None
        (step, value), condition = self.points[-1], self.condition
        if condition.modulus:
            return self._next_multiple(first, slope)
        if condition.is_momentary:
            marks = condition.marks
            if isinstance(marks, range) and marks.step == 1 and not self.is_nested:  # a stretch, with two ends
                marks = (marks.start, marks.stop)
            distances = [round((mark - value) / slope, 6) for mark in marks]
            hits = [step + math.ceil(each) for each in distances if self.is_nested or not each % 1]
            return min((each for each in hits if each >= first), default=None)
        distance = round(-value / slope, 6)
        changes_at_zero = (condition.test in ("GtE", "Lt")) == (slope > 0)
        change = step + (math.ceil(distance) if changes_at_zero else math.floor(distance) + 1)
        return change if change >= first else None

    def _next_multiple(self, first: int, slope: float) -> int | None:
        (step, value), modulus = self.points[-1], self.condition.modulus
        before = value + slope * (first - 1 - step)
        if self.is_nested or slope % 1:
            return first - 1 + math.ceil((modulus - (before * math.copysign(1, slope)) % modulus) / abs(slope))
        divisor = math.gcd(modulus, int(slope))
        if int(before) % divisor:
            return None
        period = modulus // divisor
        return first - 1 + (-int(before) // divisor * pow(int(slope) // divisor, -1, period) % period or period)
