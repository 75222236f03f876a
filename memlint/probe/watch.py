"""Watches steps line by line, to learn which line makes a holder grow."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from . import places
from .holders import Holding
from .trace import Line, Stack
from .tracker import Tracker


class _Slot:
    """A variable, an attribute or an entry."""

    def __init__(self, owner: Any, key: Any) -> None:
        self._owner, self._key = owner, key
        self._identity = None if isinstance(owner, FrameType) else self._read()

    def was_rebound(self, running: FrameType | None) -> bool:
        if isinstance(self._owner, FrameType) and self._owner is not running:
            return False
        before, self._identity = self._identity, self._read()
        return before not in (None, self._identity)

    def _read(self) -> int:
        owner = places.variables_of(self._owner) if isinstance(self._owner, FrameType) else self._owner
        table = owner if issubclass(type(owner), dict) else getattr(owner, "__dict__", None)
        return id(table.get(self._key) if table else None)


class Watch:
    """Over one step of one pass."""

    def __init__(self, holdings: dict[str, Holding]) -> None:
        """`holdings` are those that have been growing."""
        self.names = set(holdings)
        self.lines: set[Line] = set()
        self.growers: dict[str, set[Stack]] = {}
        self.writers: dict[int, Stack] = {}
        """The stack that last wrote each storage."""
        self.collections = [(name, each) for name, holding in holdings.items() for each in holding.collections[:8]]
        self.rebinders: dict[str, set[Stack]] = {}
        """A tuple, a graph or a chain of objects grows by being replaced with one that holds it."""
        self.paths = {name: [_Slot(*slot) for slot in holding.slots] for name, holding in holdings.items()}
        self._lengths = [len(each) for _, each in self.collections]
        self._placeholders: dict[int, int] = {}
        """Where a `None` was appended to a collection, as a ring buffer does before it fills that slot."""

    def compare(self, stack: Stack, frame: FrameType | None) -> None:
        """`stack` is where the line stood that has just run."""
        for index, (name, collection) in enumerate(self.collections):
            has_grown = len(collection) > self._lengths[index]
            if has_grown and type(collection) is list and collection[-1] is None:
                self._placeholders[index], has_grown = len(collection) - 1, False
            elif (at := self._placeholders.get(index, sys.maxsize)) < len(collection) and collection[at] is not None:
                del self._placeholders[index]
                has_grown = True
            if has_grown and stack:
                self.growers.setdefault(name, set()).add(stack)
            self._lengths[index] = len(collection)
        for name, path in self.paths.items():
            for depth, slot in enumerate(path):
                if slot.was_rebound(frame):
                    if stack:
                        self.rebinders.setdefault(name, set()).add(stack)
                    del path[depth + 1 :]  # they would keep the old value alive


class Tracer:
    def __init__(self, tracker: Tracker, lines: set[Line]) -> None:
        self._tracker, self._lines = tracker, lines
        self._watches: list[Watch] = []
        self._stack: Stack = ()
        self._outer: Any = None

    def start(self, holdings: dict[str, Holding]) -> Watch | None:
        if not holdings and not self._lines:
            return None
        if not self._watches:
            self._outer, self._tracker.writers = sys.gettrace(), {}
            sys.settrace(self._on_call)
            threading.settrace(self._on_call)
        self._watches.append(watch := Watch(holdings))
        self._stack = ()
        self._trace_frames(self._on_line)
        return watch

    def stop(self, watch: Watch) -> Watch:
        watch.compare(self._stack, None)
        watch.collections, watch.paths, watch.writers = [], {}, self._tracker.writers or {}
        self._watches.remove(watch)
        if not self._watches:
            self._tracker.writers = None
            sys.settrace(self._outer)
            threading.settrace(None)
            self._trace_frames(None)
        return watch

    def overlook_changes(self) -> None:
        for watch in self._watches:
            watch.compare((), None)

    def join_thread(self) -> None:
        """CUDA runs backward, and so its hooks, on a thread that Python has not started."""
        if self._watches and sys.gettrace() is None:
            sys.settrace(self._on_call)
            self._trace_frames(self._on_line)
            self._stack = places.user_stack() or self._stack

    def _trace_frames(self, function: Any) -> None:
        for frame in places.frames():
            if places.is_users(frame.f_code.co_filename):
                frame.f_trace = function

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._on_line if self._watches and places.is_users(frame.f_code.co_filename) else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        line = frame.f_code.co_filename, frame.f_lineno
        needs_stack = False
        for watch in self._watches:
            watch.compare(self._stack, frame)
            needs_stack |= bool(watch.collections or watch.paths)
            if event == "line" and line in self._lines:
                watch.lines.add(line)
        if needs_stack:
            self._stack = places.user_stack(frame.f_back if event == "return" and frame.f_back else frame)
        return self._on_line
