"""Makes a collection, a file or a generator's `range` as long as the skipped steps would have left it."""

from __future__ import annotations

import heapq
import io
import weakref
from collections import deque
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, ClassVar

from torch.optim.lr_scheduler import LRScheduler

from ..holders import Holding
from ..reach import MemoizedFunction, base_of, long_lists, mixed_lists, note_repeats
from ..tracker import Tracker

_MOST_ITEMS, _MOST_TENSORS, _MOST_HOST_BYTES = 2_000_000, 20_000, 2**30


class Counting:
    """Goes through a generator's `range`, and can be moved on."""

    under_way: ClassVar[weakref.WeakSet[Counting]] = weakref.WeakSet()

    def __init__(self, numbers: range) -> None:
        self._numbers, self.position = numbers, 0
        self.under_way.add(self)

    def __iter__(self) -> Counting:
        return self

    def __next__(self) -> int:
        if not (rest := self._numbers[self.position :]):
            raise StopIteration
        self.position += 1
        return rest[0]

    def steps_left(self, rate: int) -> int | None:
        return len(rest) // rate if (rest := self._numbers[self.position :]) and rest[-1] < 2**40 else None


def fill(collection: Any, rate: int, steps: int, tracker: Tracker, *, may_be_long: bool = False) -> None:
    """Lengthens it by references to its latest items, which take no memory. They go in front, and so leave first."""
    latest = latest_items(collection, rate)
    holding = Holding.of(latest, tracker)
    count = rate * steps
    if isinstance(collection, deque) and collection.maxlen is not None:
        count, may_be_long = min(count, collection.maxlen - len(collection)), True
    size = holding.host_bytes + holding.device_bytes * tracker.computes_values
    if not may_be_long and (size * steps > _MOST_HOST_BYTES or (holding.storages and count > _MOST_TENSORS)):
        return  # the script may join them all
    if 0 < count <= _MOST_ITEMS:
        if isinstance(collection, deque):
            deque.extendleft(collection, islice(cycle(latest), count))
        else:
            list.__setitem__(collection, slice(0), islice(cycle(latest), count))
        note_repeats(collection, count)


def restore_heap(heap: list[Any]) -> None:
    mixed_lists.add(id(heap))
    with suppress(TypeError, RuntimeError):  # entries that tie may hold what cannot be compared
        heapq.heapify(heap)


def is_numbered(table: Any) -> bool:
    """It is a dictionary that serves as a list."""
    return (
        type(table) is dict and len(table) > 2 and all(type(key) is int and key == at for at, key in enumerate(table))
    )


def number_on(table: dict[int, Any], count: int) -> None:
    if count <= _MOST_TENSORS:
        long_lists.add(id(table))
        table.update(dict.fromkeys(range(len(table), len(table) + count), table[len(table) - 1]))


def is_a_data_file(value: Any) -> bool:
    return type(value) is io.BufferedWriter and not value.closed and value.seekable()


def lengthen(file: io.BufferedWriter, size: int) -> int:
    """By zeros, which take no room on the disk, so that what is read back has its real size."""
    if size <= _MOST_HOST_BYTES:
        file.seek(file.truncate(file.tell() + size))
    return file.tell()


def latest_items(collection: Any, count: int) -> list[Any]:
    if isinstance(collection, MemoizedFunction):
        return [collection] * length_of(collection)  # so that its whole weight is shared among its entries
    items = dict.values(collection) if isinstance(collection, dict) else None
    return list(islice(reversed(items) if items is not None else base_of(collection).__reversed__(collection), count))[
        ::-1
    ]


def length_of(value: Any) -> int:
    if isinstance(value, MemoizedFunction):
        return int(value.cache_info().currsize)
    if isinstance(value, LRScheduler):
        return int(getattr(value, "last_epoch", 0))
    if type(value) is io.BufferedWriter:
        return value.tell()
    return value if type(value) is int else int(base_of(value).__len__(value))
