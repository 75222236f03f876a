"""Runs the parser and the analysis with room for the deepest code that the limits let through."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
_STACK_BYTES = 200 * 2**20
_RECURSION_LIMIT = 40_000
_lock = threading.Lock()


def run(work: Callable[[], _T]) -> _T:
    results: list[_T] = []
    failures: list[BaseException] = []

    def attempt() -> None:
        try:
            results.append(work())
        except BaseException as error:  # a panic in LibCST's Rust code is no `Exception`
            failures.append(error)

    with _lock:  # these settings belong to the whole process
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        stack_size = threading.stack_size(_STACK_BYTES)
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        gc.disable()  # trees are large and free of cycles: scanning them takes a fifth of the time
        try:
            thread = threading.Thread(target=attempt, daemon=True)
            thread.start()
            thread.join()
        finally:
            threading.stack_size(stack_size)
            if was_collecting:
                gc.enable()
        sys.setrecursionlimit(limit)
    if failures:
        raise failures[0]
    return results[0]
