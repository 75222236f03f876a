"""Runs the parser and the analysis with room for the deepest code that the limits let through."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
_ENOUGH_STACK = 8 * 2**20
_THREAD_STACK = 200 * 2**20
_RECURSION_LIMIT = 100_000
_SLOTS_FOR_FRAMES = 2**15
_lock = threading.RLock()


def run(work: Callable[[], _T]) -> _T:
    with _lock:  # these settings belong to the whole process
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        gc.disable()  # LibCST's trees are large and free of cycles: scanning them takes a sixth of the time
        try:
            return _roomily(work) if _has_room() else in_thread(work)
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()


def _roomily(work: Callable[[], _T]) -> _T:
    """CPython maps and unmaps a 16 KiB block of frames whenever a call crosses a block's end, as recursion keeps doing.

    A frame that asks for just over a power of two gets a block with as much again to spare.
    """
    return work()


_roomily.__code__ = _roomily.__code__.replace(co_stacksize=_SLOTS_FOR_FRAMES)


def _has_room() -> bool:
    """Parsing is a fifth slower in another thread. Before Python 3.11, each call also takes C stack."""
    if (
        sys.platform == "win32"
        or sys.version_info < (3, 11)
        or threading.current_thread() is not threading.main_thread()
    ):
        return False
    import resource

    return not 0 <= resource.getrlimit(resource.RLIMIT_STACK)[0] < _ENOUGH_STACK


def in_thread(work: Callable[[], _T]) -> _T:
    results: list[_T] = []
    failures: list[BaseException] = []

    def attempt() -> None:
        try:
            results.append(_roomily(work))
        except BaseException as error:  # a panic in LibCST's Rust code is no `Exception`
            failures.append(error)

    usual = threading.stack_size(_THREAD_STACK)
    try:
        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    if failures:
        raise failures[0]
    return results[0]
