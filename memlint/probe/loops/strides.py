"""Finds how often a loop keeps something that shows only after a jump, as a cache does whose key follows a schedule."""

from __future__ import annotations

from .passes import Pass

_GAINS_TO_SEARCH, _VISITS = 2, 2
_FIRST_STRIDE, _LEAST_GAIN = 16, 2**16


class Strides:
    """Jumps twice by each of ever longer strides, until both jumps gain. That is the period, within a factor of two."""

    def __init__(self, current: Pass) -> None:
        self._pass = current
        self._landed_at: int | None = None
        """A position in the pass's rises."""
        self._chance_gains = 0
        self._stride = _FIRST_STRIDE
        self._gains: list[bool] = []
        self._is_found = False

    def next_landing(self) -> int | None:
        self._judge_landing()
        is_searching = self._chance_gains >= _GAINS_TO_SEARCH and not self._is_found
        return self._pass.index + self._stride - 1 if is_searching else None

    def note_jump(self, *, is_stride: bool, is_waypoint: bool) -> None:
        """A waypoint is a step that nothing has singled out."""
        if is_stride:
            self._pass.step.periods.append(self._stride)
        if is_stride or (is_waypoint and self._chance_gains < _GAINS_TO_SEARCH):
            self._landed_at = len(self._pass.rises)

    def _judge_landing(self) -> None:
        if self._landed_at is None or not (since := self._pass.rises[self._landed_at :]):
            return
        has_gained = since[0] >= _LEAST_GAIN and sum(since) >= _LEAST_GAIN and not self._pass.usual_rise
        self._landed_at = None
        if self._chance_gains < _GAINS_TO_SEARCH:
            self._chance_gains += has_gained
            return
        self._gains.append(has_gained)
        self._is_found = self._gains == [True] * _VISITS
        if not has_gained:
            self._stride, self._gains = self._stride * 2, []
