"""Branches that hang on a value, such as `if accuracy > best:`. The real loop takes them at some step, so one does."""

from __future__ import annotations

from ..trace import IRREGULAR, Advanced, Gap, place_text
from .conditions import Condition
from .director import Director
from .passes import Pass

_WORTH_A_WORD, _DEFAULT_ROOM = 2**20, 2**31


class Chances:
    """Of one pass."""

    def __init__(self, director: Director, current: Pass) -> None:
        self._director, self._pass = director, current
        self._taken: list[Condition] = []
        self._outcomes: dict[Condition, bool] = {}
        self._levels: list[int] = []

    def take(self) -> bool:
        """True if the next step is made to take some. It takes them again if they kept something the first time."""
        director, current = self._director, self._pass
        if not self._levels:
            self._taken = [each for each in director.conditions.values() if self._is_open(each)]
        self._levels.append(director.tracker.allocated)
        kept = self._levels[-1] - self._levels[-2] if len(self._levels) > 1 else None
        if not self._taken or (kept is not None and (kept < _WORTH_A_WORD or current.is_rising)):
            return self._finish()
        if kept is not None and len(self._levels) > 2:
            self._tell(kept)
            return self._finish()
        for condition in self._taken:
            condition.forced, condition.was_tried = (
                self._outcomes.setdefault(condition, not condition.is_always_true),
                True,
            )
        current.step.periods.append(IRREGULAR)
        director.channel.send(Advanced(current.loop.line))
        return True

    def _finish(self) -> bool:
        for condition in self._taken:
            condition.forced = None
        self._taken = []
        return False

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
        text = (
            f"The branch at {place_text(self._taken[0].place[:2])} keeps {kept / 2**20:,.0f} MiB each time that it is "
            "taken, and how often that is hangs on the run's values. Keep only the latest, or keep it on the CPU."
        )
        self._director.channel.send(Gap(text, "caveat" if fits_anyway else "blocks"))
