"""One pass of one loop: what its steps have shown, and which step is worth running next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import TYPE_CHECKING, Any

from ..trace import Line
from .conditions import Trend
from .forecasts import Forecast
from .sources import Place

if TYPE_CHECKING:
    from .chance import Chance

_STEPS_TO_SEE_GROWTH, _EPOCHS_TO_SEE_GROWTH = 7, 4
_STEPS_TO_SEE_VARIETY = 30
_MOST_VISITS = 3
_STEPS_ON_THE_HOST = 200
_LEAST_SURPRISE = 2048
_MOST_STEPS_SEARCHED = 10_000
_OPERATIONS_FOR_VISITS = 50_000
_STEPS_FORESEEN = 20_000
"""Of a loop whose end is not known."""


@dataclass(eq=False)
class Loop:
    """What all the passes of a loop share."""

    number: int
    line: Line | None
    written_at: Line | None
    """For a library's loop, `line` is that of the user's call."""
    may_advance: bool
    may_cut: bool
    is_flat: bool = False
    trains: bool = False
    was_cut: bool = False
    spent_on_walks: int = 0
    """Operations, in steps that were run only to see whether the loop changes or ends."""
    spent_on_visits: int = 0
    """Operations, in steps that were run for an odd item."""
    passes: int = 0

    @property
    def can_afford_visits(self) -> bool:
        return self.spent_on_visits < _OPERATIONS_FOR_VISITS


@dataclass
class Step:
    operations_before: int
    allocated_before: int
    peak: int = 0
    models: set[int] = field(default_factory=set)
    periods: list[int] = field(default_factory=list)
    visited: list[Trend] = field(default_factory=list)
    chances: Counter[Chance] = field(default_factory=Counter)
    """How often each was evaluated."""
    forced: list[Chance] = field(default_factory=list)
    has_backward: bool = False
    drew_batch: bool = False
    repeats: bool = False
    inner_steps: int = 0
    piled_unseen: int = 0
    """What the skipped steps of loops inside it would have kept."""

    @property
    def has_work(self) -> bool:
        return bool(self.models) or self.has_backward


@dataclass(eq=False)
class Pass:
    loop: Loop
    step: Step
    number: int = 0
    """0 until the trace has been told of it."""
    length: int | None = None
    measure: Callable[[], int | None] = lambda: None
    """Gives the length in the middle of a step, before it has been asked for."""
    index: int = 0
    """Of the step that is under way, in the real loop."""
    steps_run: int = 0
    steps_sampled: int = 0
    """The latest ones, in a row."""
    repeats: bool = False
    has_work: bool = False
    is_outer: bool = False
    cost: int = 0
    """Of its cheapest recent step, in operations."""
    models: set[int] = field(default_factory=set)
    trends: dict[Place, Trend] = field(default_factory=dict)
    forecasts: dict[Place, Forecast] = field(default_factory=dict)
    chances: dict[Chance, int] = field(default_factory=dict)
    """Each with the number of steps that had been run when it was last evaluated."""
    latest_chances: Counter[Chance] = field(default_factory=Counter)
    """Those of the step that has just ended."""
    periods_of: dict[Chance, int] = field(default_factory=dict)
    host_of: Chance | None = None
    """The one that this pass is forcing."""
    forced_at: int | None = None
    """A position in `rises` and `peaks`."""
    rises: list[int] = field(default_factory=list)
    """What each step that was run left behind."""
    peaks: list[int] = field(default_factory=list)
    feeds: list[Any] = field(default_factory=list)
    levels: list[int] = field(default_factory=list)
    """What each ordinary step left behind, since the loop last changed its ways."""
    spans: list[int] = field(default_factory=list)
    """How far each of those steps rose above its start."""
    has_changed: bool = False
    has_skipped: bool = False
    has_just_skipped: bool = False
    changes_ahead: dict[Place, int] = field(default_factory=dict)
    shortest_clearing: int | None = None
    """The period of a branch that may empty a list, and that the skipped steps would have taken."""
    _costs: list[int] = field(default_factory=list)
    _level: int = 0
    _height: int = 0
    _ordinary_level: int = 0
    _branches_in_a_row: int = 0
    """Steps that took a periodic branch or followed one. With a period of 2, no step is ordinary."""
    _took_branch: bool = False
    _has_just_landed: bool = False
    _unjudged: list[Trend] = field(default_factory=list)

    def record(self, level: int, operations: int) -> None:
        """At the end of a step. `level` stands for all that is kept."""
        step = self.step
        step.peak += step.piled_unseen
        self.repeats |= step.repeats or step.has_backward or step.drew_batch or bool(step.models & self.models)
        self.has_work |= step.has_work
        self.is_outer = step.inner_steps > 3
        self.models = step.models or self.models
        self._costs = [*self._costs[-2:], operations - step.operations_before]
        self.cost = max(1, min(self._costs))
        before, self._level = self._level, level
        span, self.latest_chances = step.peak - step.allocated_before, step.chances
        self.rises.append(level - before)
        self.peaks.append(step.peak)
        if self.steps_run and level - before > self.usual_rise + _LEAST_SURPRISE and not (step.periods or step.forced):
            for chance in step.chances:
                chance.suspects.add(chance.latest)
        self._judge_visits(before, level)
        for trend in self.trends.values():
            trend.misses += trend.due_at == self.index and trend.points[-1][0] != self.index
        if self.has_just_skipped and not step.periods and self._is_a_surprise(level - before, span):
            self.start_over()
        follows_branch, self._took_branch = self._took_branch, bool(step.periods)
        puts_back = follows_branch and level != before and not self.is_rising  # what the branch has taken away
        if not (step.periods or puts_back) or not self.levels:
            self.levels.append((self.levels[-1] if self.levels else 0) + level - before)
            self.spans.append(span)
        self._has_just_landed, self.has_just_skipped = self.has_just_skipped, False
        self.steps_run += 1
        self._branches_in_a_row = self._branches_in_a_row + 1 if step.periods or puts_back else 0
        self.index += 1

    def _judge_visits(self, before: int, level: int) -> None:
        """What a branch has changed shows best a step later: gradients that it has freed are back by then."""
        visited = self.step.visited
        for trend in visited:
            trend.visits += 1
            trend.has_freed |= level < before
            trend.has_raised_the_peak |= self.step.peak > 1.05 * self._height > 0
            trend.before_visit = (before, self._height) if self.steps_run else (level, self.step.peak)
        self._unjudged += [each for each in visited if each.condition.source.guards_work or level != before]
        if not visited or len(self._unjudged) > 20:
            for trend in self._unjudged:
                usual = 4 * max(0, level - before) if self.is_rising else 0
                # The equal rises of a ramp are ever smaller beside the peak.
                is_ramp = trend.has_kept and trend.has_widened
                least_peak = (1.001 if is_ramp else 1.05) * trend.before_visit[1] + usual
                # The visit may have come right after another branch, which had freed something for a step.
                before_visit = max(trend.before_visit[0], self._ordinary_level)
                trend.has_kept = level > before_visit + usual or self.step.peak > least_peak
                span = self.step.peak - self.step.allocated_before
                trend.has_widened = len(self.spans) > 1 and span > (1.001 if is_ramp else 1.01) * max(self.spans[1:])
                trend.has_widened &= self.step.peak > trend.before_visit[1]
                trend.condition.is_quiet = not (trend.has_kept or self.is_rising) and trend.visits > 1
            self._unjudged, self._height, self._ordinary_level = [], self.step.peak, level

    def _is_a_surprise(self, rise: int, span: int) -> bool:
        was_steady = bool(self.spans) and not (self.is_rising or self.is_widening or self.is_varied)
        return was_steady and (rise > _LEAST_SURPRISE or abs(span - self.spans[-1]) > 0.05 * span)

    @property
    def is_heard(self) -> bool:
        """Comparisons count until a loop has shown that it only works on the host."""
        return bool(self.number) or self.steps_run < 2

    @property
    def is_on_the_host(self) -> bool:
        """For so long that not even the loops around it listen any more, which would slow it many times over."""
        return not self.number and self.steps_run > _STEPS_ON_THE_HOST

    def start_over(self) -> None:
        """The loop has changed its ways, so what its steps showed no longer holds."""
        self.levels, self.spans, self.has_changed = [], [], True
        for forecast in self.forecasts.values():
            forecast.was_drawn = False
        for trend in self.trends.values():
            trend.visits = min(trend.visits, 1) if trend.condition.modulus else trend.visits

    @property
    def is_rising(self) -> bool:
        return len(self.levels) > 1 and self.levels[-1] > min(self.levels[-3:-1])

    @property
    def usual_rise(self) -> int:
        return max(0, median_low([after - before for before, after in pairwise(self.levels[-8:])] or [0]))

    @property
    def is_widening(self) -> bool:
        """Each step takes more than the one before, as in generation."""
        spans, factor = self.spans, 1.02 if self.is_outer else 1
        return len(spans) > 2 and spans[-1] > spans[-2] * factor and spans[-2] > spans[-3] * factor

    @property
    def is_varied(self) -> bool:
        return len(self.spans) > 2 and max(self.spans[1:]) > 1.05 * min(self.spans[1:])

    @property
    def may_show_a_larger_step(self) -> bool:
        spans = self.spans[1:]
        rises = [after - before for before, after in pairwise(spans) if after != before]
        has_widened = len(rises) > 4 and min(rises[:-1]) > 0 and spans[-3:] == spans[-1:] * 3
        if not self.is_varied or has_widened:
            return False  # or it has widened up to a limit
        return max(self.spans[-_STEPS_TO_SEE_VARIETY:]) > max(spans[:-_STEPS_TO_SEE_VARIETY], default=0)

    def is_settled(self, least_steps: int) -> bool:
        may_widen = self.is_outer and len(self.spans) == 2 and self.spans[1] > 1.02 * self.spans[0]
        if self.is_rising or self.is_widening or may_widen:
            needed = _EPOCHS_TO_SEE_GROWTH if self.is_outer else max(_STEPS_TO_SEE_GROWTH, least_steps)
        elif self.has_changed:
            needed = 2 if self.is_outer else 4
        else:
            needed = 2 if self.is_outer or self.loop.is_flat else max(3, least_steps)
        if self._unjudged and self._has_just_landed:
            return False  # from one branch to the next, no step would show what each has left
        is_open = self._unjudged or any(each.is_starting_over(self.index) for each in self.trends.values())
        return (len(self.levels) >= needed and not is_open) or self._branches_in_a_row > 2 * needed

    def next_changes(self, *, is_thorough: bool = False) -> list[tuple[int, Trend]]:
        """The steps at which a branch that has not been seen enough is taken, the earliest first.

        To be thorough is to visit a branch for as long as it keeps something.
        """
        found = []
        for place, trend in self.trends.items():
            first = self.index
            if trend.recurs and not self._is_worth_a_visit(trend, is_thorough):
                if not (trend.has_freed and trend.condition.modulus and self.is_rising and self.length):
                    continue
                first = max(first, self.length - trend.period)  # a sweep by age shows best what it leaves at the end
            step = trend.next_change(first)
            if step is not None and (self.length is None or step < self.length):
                found.append((step, trend))
                trend.due_at = step
                if not trend.condition.modulus:
                    self.changes_ahead[place] = step
        return sorted(found, key=lambda each: each[0])

    def next_landing(self, end: int | None) -> int | None:
        """The next step at which a formula has a value that is worth running."""
        found = (each.next_landing(self.index, end or self.index + _STEPS_FORESEEN) for each in self.forecasts.values())
        return min((each for each in found if each is not None), default=None)

    def inputs_of_sizes(self) -> frozenset[str]:
        """The names in the formulas that give something other than a fraction, such as a learning rate."""
        sizes = (each for each in self.forecasts.values() if not any(type(value) is float for value in each.seen))
        return frozenset().union(*(each.formula.names for each in sizes))

    def next_coincidence(self) -> int | None:
        """The first step that takes all the periodic branches which have each been seen to take more memory."""
        trends = [each for each in self.trends.values() if each.condition.modulus and each.has_raised_the_peak]
        firsts = [each.next_change(self.index) for each in trends]
        series = sorted((each.period, first) for each, first in zip(trends, firsts, strict=True) if first is not None)
        if len(series) < 2 or self.length is None:
            return None
        steps = range(series[-1][1], self.length, series[-1][0])[:_MOST_STEPS_SEARCHED]
        return next((each for each in steps if all((each - first) % period == 0 for period, first in series)), None)

    def take_passed_changes(self) -> list[Trend]:
        """Those that the step about to begin makes."""
        passed = [place for place, step in self.changes_ahead.items() if step <= self.index]
        for place in passed:
            del self.changes_ahead[place]
        return [self.trends[place] for place in passed]

    def limits(self) -> list[tuple[int, int]]:
        """From tests such as `len(buffer) < size` that decide whether it grows: the length, and the size."""
        trimming = (each for each in self.trends.values() if each.condition.source.trims and not each.is_spent)
        conditions = (
            each.condition
            for each in trimming
            if (each.slope and not each.steps_over_its_mark) or each.condition.evicts
        )
        lengths = (each for each in conditions if not each.modulus and not min(each.operands) % 1)
        return [(int(min(each.operands)), int(max(each.operands))) for each in lengths]

    def nearing_a_limit(self) -> set[float]:
        """The values that are compared with a limit that lies ahead, as in `if self.used == capacity`."""
        conditions = (self.trends[place].condition for place in self.changes_ahead)
        return {min(each.operands) for each in conditions if not each.source.ends_loop}

    def _is_worth_a_visit(self, trend: Trend, is_thorough: bool) -> bool:
        """The first visit may set something up. The second shows whether each keeps something, and a third how much."""
        if trend.misses >= _MOST_VISITS:
            return False
        if trend.is_awaited:
            return True
        if trend.period == 1 or (trend.condition.is_quiet and not self.is_rising):
            return False
        if not trend.condition.source.guards_work and not self.is_rising:
            return False
        return (trend.needs_every_visit and is_thorough) or trend.visits < (_MOST_VISITS if trend.has_kept else 2)
