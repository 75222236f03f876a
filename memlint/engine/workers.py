"""Checks files in other processes. One that dies costs only the file that it was on.

They are plain subprocesses that speak JSON lines, so the caller needs no `__main__` guard and nothing is pickled.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from memlint.analysis.workspace import Workspace
from memlint.engine.cache import Cache
from memlint.engine.linter import Linter, internal_error
from memlint.engine.outcome import Outcome

# The path is set first, so that nothing in the checked project can be imported by accident.
_START = "import sys; sys.path[:] = sys.argv[1:]; from memlint.engine.workers import serve; serve()"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lint_in_workers(
    models: Mapping[Path, tuple[str, ...]], jobs: int, *, use_cache: bool
) -> Iterator[tuple[Path, Outcome]]:
    """`models` has each file that is to be checked, with the texts of the user's models for it."""
    paths = list(models)
    # Neighbours share context files, so each worker starts on its own stretch of the list.
    shares = [deque(paths[len(paths) * index // jobs : len(paths) * (index + 1) // jobs]) for index in range(jobs)]
    done: queue.SimpleQueue[tuple[Path, Outcome]] = queue.SimpleQueue()
    workers = [_Worker(share, shares, done, lambda path: [str(path), models[path], use_cache]) for share in shares]
    try:
        for worker in workers:
            worker.start()
        for _ in paths:
            yield done.get()
    finally:
        for worker in workers:
            worker.stop()


class _Worker(threading.Thread):
    def __init__(
        self,
        own: deque[Path],
        shares: list[deque[Path]],
        done: queue.SimpleQueue[tuple[Path, Outcome]],
        request_for: Callable[[Path], object],
    ) -> None:
        super().__init__(daemon=True)
        self._own, self._shares, self._done, self._request_for = own, shares, done, request_for
        self._process: subprocess.Popen[bytes] | None = None
        self._guard = threading.Lock()
        self._is_wanted = True

    def run(self) -> None:
        while self._is_wanted and (path := self._next_path()) is not None:
            try:
                outcome = self._ask(path)
            except (OSError, ValueError):
                outcome = internal_error(path, f"the worker process died, with exit status {self._end_process()}")
            self._done.put((path, outcome))

    def stop(self) -> None:
        self._is_wanted = False
        self._end_process()

    def _next_path(self) -> Path | None:
        while any(self._shares):
            with suppress(IndexError):  # another worker was quicker
                return self._own.popleft() if self._own else max(self._shares, key=len).pop()
        return None

    def _ask(self, path: Path) -> Outcome:
        with self._guard:
            if self._process is None and self._is_wanted:
                command = [sys.executable, "-c", _START, *filter(None, sys.path)]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            process = self._process
        if process is None or process.stdin is None or process.stdout is None:
            raise OSError("stopped")
        process.stdin.write(json.dumps(self._request_for(path)).encode() + b"\n")
        process.stdin.flush()
        return Outcome.from_json(json.loads(process.stdout.readline()))

    def _end_process(self) -> int | None:
        with self._guard:
            process, self._process = self._process, None
            if process is None:
                return None
            process.kill()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()
            return process.wait()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    linter = Linter(Workspace(), owns_process=True)
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            path, models, use_cache = json.loads(line)
            if use_cache and linter.workspace.store is None:
                linter.workspace.store = Cache(linter.inputs)
            print(json.dumps(linter.lint(Path(path), tuple(models)).to_json()), flush=True)
    os._exit(0)
