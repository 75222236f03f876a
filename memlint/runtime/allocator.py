"""A model of torch's CUDA caching allocator, with its default settings and one stream."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass

from memlint.sizes import MIB

_GRANULE = 512
_LARGEST_SMALL = MIB
_SMALL_SEGMENT = 2 * MIB
_LARGEST_MEDIUM = 10 * MIB
_MEDIUM_SEGMENT = 20 * MIB
Requests = list[tuple[int, int]]
"""A block's number with its size, or with 0 where it is freed."""


def rounded(size: int, unit: int = _GRANULE) -> int:
    return -(-size // unit) * unit


@dataclass(slots=True, eq=False)
class _Span:
    address: int
    size: int
    is_small: bool
    is_free: bool = True
    before: _Span | None = None
    after: _Span | None = None


class Allocator:
    def __init__(self, capacity: int | None = None) -> None:
        self.allocated = self.reserved = self.peak_allocated = self.peak_reserved = 0
        self.in_use: dict[int, _Span] = {}
        self._capacity = capacity
        self._pools: dict[bool, list[tuple[int, int, _Span]]] = {True: [], False: []}
        self._next_address = 0

    def replay(self, requests: Iterable[tuple[int, int]]) -> bool:
        """False if it runs out of memory."""
        for number, size in requests:
            if not size:
                self.free(number)
            elif not self.allocate(number, size):
                return False
        return True

    def allocate(self, number: int, size: int) -> bool:
        size = rounded(size)
        pool = self._pools[is_small := size <= _LARGEST_SMALL]
        index = bisect_left(pool, (size,))
        span = pool.pop(index)[2] if index < len(pool) else self._new_segment(size, is_small)
        if span is None:
            return False
        if (rest := span.size - size) >= _GRANULE if is_small else (rest := span.size - size) > _LARGEST_SMALL:
            remainder = _Span(span.address + size, rest, is_small, True, span, span.after)
            if span.after is not None:
                span.after.before = remainder
            span.after, span.size = remainder, size
            self._offer(remainder)
        span.is_free, self.in_use[number] = False, span
        self.allocated += span.size
        self.peak_allocated = max(self.peak_allocated, self.allocated)
        return True

    def free(self, number: int) -> None:
        if (span := self.in_use.pop(number, None)) is None:
            return
        self.allocated -= span.size
        span.is_free = True
        if span.after is not None and span.after.is_free:
            self._withdraw(span.after)
            _merge(span, span.after)
        if (before := span.before) is not None and before.is_free:
            self._withdraw(before)
            _merge(before, span)
            span = before
        self._offer(span)

    def _new_segment(self, size: int, is_small: bool) -> _Span | None:
        size = _SMALL_SEGMENT if is_small else _MEDIUM_SEGMENT if size < _LARGEST_MEDIUM else rounded(size, 2 * MIB)
        if self._capacity is not None and self.reserved + size > self._capacity:
            self._release_free_segments()
            if self.reserved + size > self._capacity:
                return None
        self.reserved += size
        self.peak_reserved = max(self.peak_reserved, self.reserved)
        self._next_address += size
        return _Span(self._next_address - size, size, is_small)

    def _release_free_segments(self) -> None:
        for pool in self._pools.values():
            self.reserved -= sum(span.size for *_, span in pool if span.before is span.after is None)
            pool[:] = [each for each in pool if each[2].before is not None or each[2].after is not None]

    def _offer(self, span: _Span) -> None:
        insort(self._pools[span.is_small], (span.size, span.address, span))

    def _withdraw(self, span: _Span) -> None:
        pool = self._pools[span.is_small]
        del pool[bisect_left(pool, (span.size, span.address))]


def _merge(first: _Span, second: _Span) -> None:
    first.size, first.after = first.size + second.size, second.after
    if second.after is not None:
        second.after.before = first


def fits(requests: Requests, capacity: int) -> bool:
    return Allocator(capacity).replay(requests)


def peak_reserved(requests: Requests, capacity: int | None = None) -> int:
    """On a card of this capacity, or, if it does not fit there, on one without limit."""
    allocator = Allocator(capacity)
    return allocator.peak_reserved if allocator.replay(requests) else peak_reserved(requests)


def least_capacity(requests: Requests) -> int:
    """To within half a percent. The allocator gives cached segments back, so it needs less than it takes."""
    unlimited = Allocator()
    unlimited.replay(requests)
    low, high = unlimited.peak_allocated, unlimited.peak_reserved
    while high - low > max(MIB, high // 200):
        middle = (low + high) // 2
        low, high = (low, middle) if fits(requests, middle) else (middle, high)
    return high
