"""Follows a dictionary whose entries come and go, such as one of sessions, for those that never go."""

from __future__ import annotations

from typing import Any

from ..holders import Holding
from ..trace import LeftBehind
from ..tracker import Tracker

_LIFETIMES = 3
"""An entry is left behind once it is this many times as old as any that was removed."""
_FEWEST_REMOVALS, _MOST_REMOVALS = 20, 500
_FEWEST_LEFT, _ENOUGH_LEFT = 3, 12
_MOST_ENTRIES = 1000


class Turnover:
    """Over steps that are run in a row."""

    def __init__(self, name: str, entries: dict[Any, Any], step: int) -> None:
        self.name, self._entries, self._first = name, entries, step
        self._standing = set(dict.keys(entries))
        self._births: dict[Any, int] = {}
        self._removals = self._longest_life = 0

    def look(self, step: int) -> bool:
        """After each step. False once more steps would show no more."""
        keys = dict.keys(self._entries)
        for key in self._births.keys() - keys:
            self._longest_life = max(self._longest_life, step - self._births.pop(key))
            self._removals += 1
        self._standing &= keys
        self._births |= dict.fromkeys(keys - self._births.keys() - self._standing, step)
        is_open = self._removals < _MOST_REMOVALS and len(self._left(step)) < _ENOUGH_LEFT
        return is_open and len(keys) < _MOST_ENTRIES

    def left_behind(self, number: int, step: int, tracker: Tracker) -> LeftBehind | None:
        left, steps = self._left(step), step - _LIFETIMES * self._longest_life - self._first
        # A cache that evicts keeps its favourites, but those all came early.
        if len(left) < _FEWEST_LEFT or self._births[left[-1]] - self._first < steps / 2:
            return None
        size = Holding.of([dict.__getitem__(self._entries, each) for each in left], tracker).device_bytes
        return LeftBehind(number, self.name, size // steps, size // len(left), len(left) / (len(left) + self._removals))

    def _left(self, step: int) -> list[Any]:
        """The oldest first."""
        if self._removals < _FEWEST_REMOVALS:
            return []
        return [key for key, birth in self._births.items() if step - birth > _LIFETIMES * self._longest_life]
