"""Finds the largest batch that fits. Each allocation is extrapolated, as the peak itself is not linear in the batch."""

from __future__ import annotations

from collections.abc import Callable

from memlint.runtime.allocator import fits
from memlint.runtime.history import History

Trace = Callable[[int], "History | None"]
_SIZES_CHECKED_BELOW = 12
_MOST_EXTRA_TRACES = 8


def largest_batch(trace: Trace, traced: int, room: int, ceiling: int) -> int | None:
    """0 if one sample does not fit, and None if a trace fails. The sizes just below the answer fit too."""
    first = max(traced, 2)  # a batch of one can take other code paths
    second = 2 if first > 2 else 3
    known, other = trace(first), trace(second)
    if known is None or other is None:
        return None
    if not known.has_shape_of(other):
        return _by_tracing(trace, room, ceiling, first)

    def should_fit(size: int) -> bool:
        return fits(known.extrapolated(other, (size - first) / (second - first)).requests(), room)

    size = _bisect(should_fit, ceiling)
    # Fit is not monotone: a slightly smaller batch can split the segments worse.
    while failing := [each for each in range(max(1, size - _SIZES_CHECKED_BELOW), size) if not should_fit(each)]:
        size = failing[0] - 1
    confirming = trace(max(size, 1))
    if confirming is None:
        return None
    if fits(confirming.requests(), room):
        return max(size, 1)
    return _by_tracing(trace, room, size - 1, size // 2) if size > 1 else 0


def _bisect(holds: Callable[[int], bool], ceiling: int) -> int:
    low, high = 0, ceiling + 1
    while high - low > 1:
        middle = min((low + high) // 2, max(1, 4 * low))
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _by_tracing(trace: Trace, room: int, ceiling: int, size: int) -> int | None:
    """Where allocations are not linear in the batch. It gives the largest size that was seen to fit."""
    low, high = 0, ceiling + 1
    for _ in range(_MOST_EXTRA_TRACES):
        if high - low <= 1:
            return low
        history = trace(size := max(low + 1, min(size, high - 1)))
        if history is None:
            return low or None
        low, high = (size, high) if fits(history.requests(), room) else (low, size)
        size = min((low + high) // 2, 4 * low) if low else high // 4
    return low or None
