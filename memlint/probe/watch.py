"""Watches a step line by line, to learn which line makes a holder grow."""

from __future__ import annotations

import sys
from collections import Counter
from types import FrameType
from typing import Any

from . import places
from .holders import Holding
from .tracker import Tracker

Stack = tuple[places.Line, ...]


class Watch:
    def __init__(self, tracker: Tracker, holdings: dict[str, Holding]) -> None:
        """`holdings` are those that have been growing."""
        self.lines: Counter[places.Line] = Counter()
        self.growers: dict[str, set[Stack]] = {}
        self._tracker = tracker
        self._collections = [(name, each) for name, holding in holdings.items() for each in holding.collections[:8]]
        self._lengths = [len(each) for _, each in self._collections]
        self._tuples: dict[str, int | None] = {name: None for name, holding in holdings.items() if holding.is_tuple}
        """A tuple grows by being replaced, so its variable is watched."""
        self._stack: Stack = ()
        self._outer = sys.gettrace()

    def start(self) -> None:
        self._tracker.writers = {}
        for frame in places.frames():
            if places.is_users(frame.f_code.co_filename):
                frame.f_trace = self._on_line
        sys.settrace(self._on_call)

    def stop(self) -> dict[int, Stack]:
        """Returns the stack that last wrote each storage."""
        sys.settrace(self._outer)
        self._compare()
        for frame in places.frames():
            if frame.f_trace == self._on_line:
                frame.f_trace = None
        writers, self._tracker.writers = self._tracker.writers, None
        return writers or {}

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._on_line if places.is_users(frame.f_code.co_filename) else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        self._compare()
        self._compare_tuples(frame)
        if event == "line":
            self.lines[frame.f_code.co_filename, frame.f_lineno] += 1
        if self._collections or self._tuples:
            self._stack = places.user_stack(frame.f_back if event == "return" else frame)
        return self._on_line

    def _compare(self) -> None:
        for index, (name, collection) in enumerate(self._collections):
            if len(collection) > self._lengths[index] and self._stack:
                self.growers.setdefault(name, set()).add(self._stack)
            self._lengths[index] = len(collection)

    def _compare_tuples(self, frame: FrameType) -> None:
        for name, length in self._tuples.items():
            function, _, variable = name.partition(":")
            if frame.f_code.co_name == (function or "<module>") and isinstance(
                value := frame.f_locals.get(variable), tuple
            ):
                if length is not None and len(value) > length:
                    self.growers.setdefault(name, set()).add(self._stack)
                self._tuples[name] = len(value)
