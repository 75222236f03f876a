"""The items of a user's loop: how many there are, and how to get to a later one."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from types import GeneratorType
from typing import Any

import torch

from .. import reach
from ..heap import heap_bytes
from .director import Director
from .forecasts import is_plain
from .loaders import Feed, Loaders, batch_size_of
from .measures import SAVED_BY_SKIMMING, size_of
from .odd_items import OddItems
from .passes import Pass

_MOST_PLAIN_ITEMS, _MOST_MADE_ITEMS, _MOST_ELEMENTS, _MOST_OPERATIONS = 2_000_000, 50_000, 2**27, 200_000
_MOST_DEVICE_BLOCKS = 200
"""For a generator that makes its items on the device, once one pass has been searched."""
_MOST_KEPT_BYTES, _ITEMS_A_WEIGHING = 2**30, 256
"""On the host, by a generator that holds on to what it makes."""
_WRAPPERS = (enumerate, zip, map)
_PLAIN = (int, float, type(None))


class _Stop(Enum):
    """Why no more items were passed over."""

    TARGET, END, ODD_ITEM, BUDGET = range(4)


class First:
    """`islice(items, count)`, which tells how many are left."""

    def __init__(self, items: Any, count: int) -> None:
        self.source, self.left = iter(items), count

    def __iter__(self) -> First:
        return self

    def __next__(self) -> Any:
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return next(self.source)


class Items:
    def __init__(self, director: Director, loaders: Loaders, current: Pass, iterable: Any, *, is_while: bool) -> None:
        self._director, self._loaders, self._pass = director, loaders, current
        self._range = iterable if type(iterable) is range else None
        self._iterator: Iterator[Any] = iter(iterable)
        self._is_counting = self.is_made_by_model = False
        self._largest = 0
        self._smallest: int | None = None
        """Of items that are whole numbers. A rank or a stride makes a step the larger, the smaller it is."""
        self._odd = OddItems()
        self._is_lazy = type(iterable) not in (list, tuple)
        """Passing over an item costs the work of making it."""
        self.is_while = is_while
        self.ready: list[Any] = []
        self.feeds: list[Feed] = []
        """The loaders that it draws from."""
        self.is_uniform = True
        self.are_settings = False
        """Each is a group of numbers and words."""
        self.is_behind = False
        """The iterator has not kept up with the pass's index, and will not end where the pass does."""
        self.has_shown_all = False
        self.allocations_before = director.tracker.allocations

    def pull(self) -> bool:
        """Puts the next item in `ready`, where it is not kept alive once it has been taken."""
        if not self.ready and not self._fetch():
            return False
        current = self._pass
        if current.is_heard and self.is_searchable and (period := self._odd.visit(self.ready[0], current.index)) > 1:
            current.step.periods.append(period)
        return True

    @property
    def is_searchable(self) -> bool:
        """An indexed loader is not drawn from while it is passed over."""
        return not (self.is_while or self._range or any(each.is_indexed for each in self.feeds))

    def _fetch(self) -> bool:
        thread, work = self._director.thread, self._director.work
        outer, thread.pulling = thread.pulling, self
        try:
            self.ready.append(next(self._iterator))
        except StopIteration:
            return False
        finally:
            thread.pulling = outer
        self.is_made_by_model |= self._director.work != work
        if self._pass.steps_run < 8 and self._pass.number:
            self.are_settings = _is_a_setting(self.ready[0])
            self._is_counting = type(self.ready[0]) is int and self.ready[0] - self._pass.steps_run in (0, 1)
            self._largest = max(self._largest, self._size_of(self.ready[0]))
            self._is_new_smallest(self.ready[0])
        return True

    @contextmanager
    def in_reach(self) -> Iterator[None]:
        reach.iterators.append(iterator := self._iterator)
        try:
            yield
        finally:
            reach.iterators[:] = [each for each in reach.iterators if each is not iterator]

    def length(self, taken: int) -> int | None:
        """Of the whole loop, of which `taken` items are gone."""
        left = None if self.is_while else self._remaining(self._iterator, taken)
        return None if left is None else taken + len(self.ready) + left

    def is_of_settings(self, most: int) -> bool:
        length = self._pass.length
        return length is not None and length <= most and not (self._range or self._is_counting or self.feeds)

    def advance(self, count: int | None) -> int | None:
        """Passes over `count` items, or all but the last, and gives how many that were. None if that is not known."""
        current = self._pass
        if self.is_while:
            return count
        if self._range is not None and count is not None:
            self._iterator = iter(self._range[current.index + count :])
            return count
        if self.is_made_by_model or self.is_behind:
            self.is_behind = True
            return count
        with self._loaders.hurrying(self.feeds, count), self._director.tracker.skimming():
            drawn, stop = self._drain(count)
        if stop is _Stop.END:
            self.has_shown_all, current.length = True, current.index + drawn
        if stop is not _Stop.BUDGET:
            return drawn - len(self.ready)
        self.is_behind = True
        if count is not None and len(self.ready) == 1:
            self.ready.clear()  # it was made before the generator's counters are moved on
            return count
        return None if count is None else count + 1 - len(self.ready)

    def _drain(self, count: int | None) -> tuple[int, _Stop]:
        """Leaves the last item in `ready`, behind the largest if that is larger than any that was run."""
        director, tracker, current = self._director, self._director.tracker, self._pass
        operations, allocations, iterations = tracker.operations, tracker.allocations, self._loaders.iterations
        samples = max((batch_size_of(each.loader) or 1 for each in self.feeds), default=1)
        is_first_pass = current.loop.passes == 1
        is_searching = is_first_pass or (director.request.estimate and current.length is None)
        seeks_odd = is_first_pass and self.is_searchable and current.loop.can_afford_visits
        largest: list[Any] = []
        smallest: list[Any] = []
        skimmed = tracker.skimmed
        most_heap = heap_bytes() + _MOST_KEPT_BYTES
        start, drawn, made, elements, stop = current.index, 0, 0, 0, _Stop.END
        outer, director.thread.pulling = director.thread.pulling, self
        try:
            for drawn, item in enumerate(self._iterator, 1):
                self.ready[:] = [item]
                if count is not None and drawn > count:
                    stop = _Stop.TARGET
                    break
                # A branch that a generator takes for this item is not visited.
                current.index, current.step.visited, current.step.periods = start + drawn, [], []
                if seeks_odd and self._odd.is_worth_a_visit(item):
                    current.loop.spent_on_visits += current.cost
                    stop = _Stop.ODD_ITEM
                    break
                size = self._size_of(item) if self.is_searchable or type(item) is int else 0
                if size > self._largest and director.request.estimate:
                    self._largest, largest = size, [item]
                if self._is_new_smallest(item) and director.request.estimate:
                    smallest = [item]
                if type(item) not in _PLAIN and self.is_searchable:
                    is_blank = director.request.shapes_only and tracker.allocations > allocations
                    made, elements = made + samples * self._is_lazy, elements + size * (not is_blank) * self._is_lazy
                if (
                    drawn >= _MOST_PLAIN_ITEMS
                    or made > _MOST_MADE_ITEMS
                    or elements - (tracker.skimmed - skimmed) * SAVED_BY_SKIMMING > _MOST_ELEMENTS
                    or (self._is_lazy and not drawn % _ITEMS_A_WEIGHING and heap_bytes() > most_heap)
                    or tracker.operations - operations > _MOST_OPERATIONS
                    or (not is_searching and tracker.allocations - allocations > _MOST_DEVICE_BLOCKS)
                    or self._loaders.iterations != iterations  # it goes round a loader, perhaps for ever
                ):
                    stop = _Stop.BUDGET
                    break
        finally:
            director.thread.pulling, current.index = outer, start
        self.ready[:0] = [each for each in (*largest, *smallest) if each is not self.ready[0]]
        return drawn, stop

    def _is_new_smallest(self, item: Any) -> bool:
        is_smaller = type(item) is int and (self._smallest is None or item < self._smallest)
        self._smallest = item if is_smaller else self._smallest
        return is_smaller

    def _size_of(self, item: Any) -> int:
        """A number that does not count the steps may be a size itself."""
        return item if type(item) is int and not self._is_counting else size_of(item)

    def _remaining(self, iterator: Any, taken: int) -> int | None:
        if type(iterator) is First:
            left = self._remaining(iterator.source, taken)
            return iterator.left if left is None else min(left, iterator.left)
        if type(iterator) in _WRAPPERS:
            parts = (each for each in iterator.__reduce__()[1] if hasattr(each, "__next__"))
            return min((left for each in parts if (left := self._remaining(each, taken)) is not None), default=None)
        if (feed := self._loaders.feed_of(iterator)) is not None:
            return None if feed.length is None else feed.length - feed.position
        if isinstance(iterator, GeneratorType):  # such as a progress bar's
            frame = iterator.gi_frame
            owner = frame.f_locals.get("self") if frame and frame.f_code.co_name == "__iter__" else None
            is_exact = _has_length(owner) and not isinstance(owner, torch.utils.data.Dataset)
            return max(0, len(owner) - taken) if is_exact else None  # type: ignore[arg-type]
        with suppress(AttributeError, OverflowError, TypeError):
            return operator.index(iterator.__length_hint__())
        return None


def _is_a_setting(item: Any) -> bool:
    is_numbered = type(item) is tuple and len(item) == 2 and isinstance(item[1], str)  # as `enumerate` gives a path
    return is_plain(item) and not (is_numbered or isinstance(item, (str, *_PLAIN)))


def _has_length(value: Any) -> bool:
    try:
        return len(value) >= 0
    except Exception:  # a progress bar without a total raises, and so does a range beyond 2**63
        return False
