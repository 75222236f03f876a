"""How one counter, or the length of one collection, has moved from step to step."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from ..trace import IRREGULAR

RECENT = 8


@dataclass
class Course:
    """Of one counter's value, or one collection's length."""

    latest: int
    rises: list[int] = field(default_factory=list)
    per_item: Counter[int] | None = None
    """Bytes by site, once the collection has been filled."""
    steps_since_fill: int = 0
    length_before_fill: int = 0
    left_by_jump: int = 0
    """Entries whose removal may have fallen into the steps that were skipped."""
    was_cleared: bool = False
    has_caught_up: bool = False
    """It is a generator's, which has made the next step's item already."""
    has_grown: bool = False
    """In any step, also one that took a rare branch."""
    tested_limit: int | None = None
    """The length at which a test of `len` was taken to stop it."""
    paused_at: int | None = None
    """The length at which it stopped growing after a jump, without being cut back."""
    is_past_limit: bool = False
    excesses: set[int] = field(default_factory=set)
    """The lengths beyond that limit at which it seemed to have stopped."""
    keys_counted: int = 0
    """How often a periodic branch has given it a key that a counter has just handed out."""
    sites_told: dict[int, int] = field(default_factory=dict)
    visits: list[tuple[int, int, int]] = field(default_factory=list)
    """The last two that a periodic branch added to it: the steps until then, the period, and the rise."""
    ticks: list[tuple[int, int]] = field(default_factory=list)
    """Of a counter: the last three steps at which it rose, each with its new value."""

    def note(self, size: int, periods: list[int], steps: int, *, is_counter: bool, is_ahead: bool) -> None:
        """At the end of a step, before `latest` is set."""
        has_caught_up, self.has_caught_up = self.has_caught_up, is_ahead
        if not (periods or has_caught_up) or not self.rises:
            self.rises = [*self.rises[-RECENT:], size - self.latest]
        if periods and size > self.latest and IRREGULAR not in periods:
            self.visits = [*self.visits[-1:], (steps, max(periods), size - self.latest)]
        if is_counter and size > self.latest:
            self.ticks = [*self.ticks[-2:], (steps, size)]
        self.steps_since_fill += 1
        self.has_grown |= size > self.latest
        self.was_cleared |= (size - self.latest) * self.rises[0] < 0 or (size < self.latest and not is_counter)

    def has_outgrown_its_limit(self, size: int) -> bool:
        """Three steps that ran beyond the limit have each removed less than they added."""
        latest = self.rises[-3:]
        is_rising = len(latest) == 3 and min(latest) > 0 and self.steps_since_fill >= 3
        is_past_a_pause = self.paused_at is not None and size - sum(latest) >= self.paused_at
        is_past_its_test = self.tested_limit is not None and size - sum(latest) > self.tested_limit
        return is_rising and (is_past_a_pause or is_past_its_test)

    @property
    def slow_rate(self) -> float:
        """Of a counter that rises once in several steps, as one of updates does while gradients accumulate."""
        rates = {(after - value) / (step - before) for (before, value), (step, after) in pairwise(self.ticks)}
        return rates.pop() if len(self.ticks) == 3 and len(rates) == 1 and not (self.rate or self.was_cleared) else 0

    @property
    def is_growing(self) -> bool:
        return sum(self.rises) > 0 or (self.has_grown and not any(self.rises))

    @property
    def rate(self) -> int:
        if self.was_cleared:
            return 0
        return self.rises[-1] if self.rises and len(set(self.rises[-2:])) == 1 else 0

    def visits_among(self, first: int, count: int) -> int:
        """How often the branch that alone adds to it would have, in these steps."""
        if len(self.visits) < 2 or self.visits[0][1:] != self.visits[1][1:] or self.was_cleared or any(self.rises[1:]):
            return 0
        latest, period, rise = self.visits[-1]
        due = (first + count - latest) // period - (first - latest) // period
        return due if self.tested_limit is None else min(due, (self.tested_limit - self.latest) // rise)
