"""Counts the live tensors over the first, unwatched steps of a loop that calls no model."""

from __future__ import annotations

from typing import NamedTuple

_STEPS_AT_REST, _RISES_TO_SEE, _MANY_TENSORS = 100, 9, 100


class _Count(NamedTuple):
    step: int
    tensors: int


class LeadIn:
    def __init__(self) -> None:
        self._first = self._halfway = self._latest = _Count(0, 0)
        self._at_rest: _Count | None = None

    def note(self, step: int, tensors: int, *, is_first_half: bool) -> None:
        self._latest = _Count(step, tensors)
        if step <= 1:
            self._first = self._latest
        if is_first_half:
            self._halfway = self._latest
        if step == _STEPS_AT_REST and tensors <= self._first.tensors + _RISES_TO_SEE:
            self._at_rest = self._latest

    @property
    def has_begun_to_keep(self) -> bool:
        """Not from its first step on, as a loop that loads data does."""
        return self._at_rest is not None and self._latest.tensors > self._at_rest.tensors + _MANY_TENSORS

    @property
    def steps_to_see_growth(self) -> int:
        """0 unless it gains tensors too seldom for the next few steps to show it."""
        since = self._at_rest if self._at_rest and self.has_begun_to_keep else self._halfway
        steps, gained = self._latest.step - since.step, self._latest.tensors - since.tensors
        return _RISES_TO_SEE * steps // gained if _RISES_TO_SEE <= gained < steps / 2 else 0
