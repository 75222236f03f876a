"""Branches that hang on a value, such as `if accuracy > best:`. The real loop takes them at some step, so one does."""

from __future__ import annotations

from ..trace import IRREGULAR, Advanced, Gap, place_text
from .conditions import Condition
from .director import Director
from .passes import Pass

_WORTH_A_WORD, _DEFAULT_ROOM = 2**20, 2**31
_MOST_PLATEAUS, _MOST_TICKS = 10, 200


class Chances:
    """Of one pass."""

    def __init__(self, director: Director, current: Pass) -> None:
        self._director, self._pass = director, current
        self._outcomes: dict[Condition, bool] = {}
        """Those that are being taken, with the way that no step had gone."""
        self._levels: list[int] = []
        self._heights: list[int] = []

    def take(self) -> bool:
        """True if the next step is made to take some."""
        director = self._director
        if not self._levels:
            self._outcomes = {
                each: not each.is_always_true for each in director.conditions.values() if self._is_open(each)
            }
        self._levels.append(director.tracker.allocated)
        self._heights.append(self._pass.last_peak)
        is_due = bool(self._outcomes) and (len(self._levels) == 1 or self._is_worth_another())
        for condition, outcome in self._outcomes.items():
            condition.forced, condition.was_tried = outcome if is_due else None, True
        if is_due:
            self._pass.step.periods.append(IRREGULAR)
            director.channel.send(Advanced(self._pass.loop.line))
        else:
            self._outcomes = {}
        return is_due

    def _is_worth_another(self) -> bool:
        times, kept = len(self._levels) - 1, self._levels[-1] - self._levels[-2]
        if kept >= _WORTH_A_WORD and not self._pass.is_rising:
            if times < (ticks := self._ticks()) or times == 1:
                return True
            if not ticks:
                self._tell(kept)
            return False
        # What a plateau changes, such as the batch size, shows in the step after it.
        is_plateau = any(each.source.restarts_streak for each in self._outcomes) and times < _MOST_PLATEAUS
        return is_plateau and (times == 1 or self._heights[-1] > 1.05 * self._heights[-2])

    def _ticks(self) -> int:
        """How often a branch that a clock opens is taken in a loop that a clock ends. 0 for any other."""
        limits = [each.condition for each in self._pass.trends.values() if each.condition.source.is_clock]
        ends = [max(each.operands) for each in limits if each.source.ends_loop]
        periods = [max(each.operands) for each in self._outcomes if each.source.is_clock]
        ticks = int(min(ends) / min(periods)) if ends and periods and min(periods) > 0 else 0
        return ticks if ticks <= _MOST_TICKS else 0

    def _is_open(self, condition: Condition) -> bool:
        if not condition.is_by_chance or condition.was_tried or condition.is_counter:
            return False
        if condition.last_step != (self._pass.number, self._pass.index - 1):
            return False
        # It may be a counter of an outer loop that has not moved yet.
        trends = [(each, each.trends.get(condition.place)) for each in self._director.thread.stack]
        return not any(
            trend
            and (trend.slope or (len(trend.points) < 2 and each is not self._pass and not condition.source.is_chance))
            for each, trend in trends
        )

    def _tell(self, kept: int) -> None:
        request, length = self._director.request, self._pass.length
        fits_anyway = length is not None and 2 * kept * length < (request.capacity or _DEFAULT_ROOM)
        place = place_text(next(iter(self._outcomes)).place[:2])
        text = (
            f"The branch at {place} keeps {kept / 2**20:,.0f} MiB each time that it is "
            "taken, and how often that is hangs on the run's values. Keep only the latest, or keep it on the CPU."
        )
        self._director.channel.send(Gap(text, "caveat" if fits_anyway else "blocks"))
