"""What the process has taken from C's allocator. It shows growth in native holders, such as an in-memory database."""

from __future__ import annotations

import ctypes
import sys


class _Totals(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (
        ("_before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("_between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("_after", ctypes.c_size_t * 2),
    )


_read = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
if _read is not None:
    _read.restype = _Totals


def heap_bytes() -> int:
    """0 where the C library does not tell."""
    if _read is None:
        return 0
    totals = _read()
    return int(totals.in_use + totals.mapped)
