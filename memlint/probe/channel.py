"""Writes one process's trace as it grows, so that a script that is killed has still told what it knew."""

from __future__ import annotations

import os
import threading
import time

from .trace import Event, encode

FOLDER = "traces"
_MOST_HELD_BACK = 4096


class Channel:
    def __init__(self, scratch: str) -> None:
        self._folder = os.path.join(scratch, FOLDER)
        self.start_over()

    def start_over(self) -> None:
        """In a forked process, which has a trace of its own."""
        self._descriptor: int | None = None
        self._pending: list[Event] = []
        self._writing = threading.Lock()

    def note(self, event: Event) -> None:
        """For the many allocations and frees, which go out in batches."""
        self._pending.append(event)
        if len(self._pending) > _MOST_HELD_BACK:
            self.flush()

    def send(self, event: Event) -> None:
        self._pending.append(event)
        self.flush()

    def flush(self) -> None:
        if not self._writing.acquire(blocking=False):  # the collector may free a tensor in the middle of a write
            return
        try:
            if self._descriptor is None:
                name = os.path.join(self._folder, f"{time.time_ns()}-{os.getpid()}")
                self._descriptor = os.open(name, os.O_WRONLY | os.O_CREAT)
            while count := len(self._pending):
                data = encode(self._pending[:count])
                del self._pending[:count]
                while data:
                    data = data[os.write(self._descriptor, data) :]
        finally:
            self._writing.release()
