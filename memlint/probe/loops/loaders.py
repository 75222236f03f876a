"""Follows every `DataLoader`: it resizes them, hurries them along, and serves their worst batches."""

from __future__ import annotations

import copy
import inspect
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset, SequentialSampler

from .. import internals, places
from ..patching import Function, wrap
from ..trace import IRREGULAR, Line, LoaderUsed, Resized
from .director import Director
from .measures import extents, size_of
from .passes import Pass
from .worst_batch import WorstBatches

_COSTLY_ELEMENTS, _COSTLY_SAMPLES = 2**22, 1024
"""In a batch."""
_LOADING_COST = 100
"""Of so many samples, in tensor operations."""
_MOST_WORKERS = 2
_OWN_SIZE = "_memlint_own_batch_size"
"""Kept on the batch sampler, which several loaders may share."""


@dataclass(eq=False)
class Feed:
    """One iteration over a loader."""

    loader: Any
    length: int | None
    position: int = 0
    """In the real loader, counting the batches that were passed over."""
    elements: int = 0
    real_from: int = 0
    """Before this position, one batch stands in for all."""
    stand_in: list[Any] = field(default_factory=list)
    has_hurried: bool = False
    loads_on_host: bool = False
    line: Line | None = None

    @property
    def is_indexed(self) -> bool:
        return not isinstance(self.loader.dataset, IterableDataset)


class Loaders:
    def __init__(self, director: Director) -> None:
        self._director, self._request = director, director.request
        self._feeds: weakref.WeakKeyDictionary[Any, Feed] = weakref.WeakKeyDictionary()
        self._due: weakref.WeakKeyDictionary[Any, tuple[list[Any], Pass]] = weakref.WeakKeyDictionary()
        self._models: weakref.WeakKeyDictionary[Any, tuple[list[int], list[Any]]] = weakref.WeakKeyDictionary()
        """Of each loader: the sizes of its latest batch, and the batch itself once it stands for the others."""
        self._worst = WorstBatches(director.request, director.tracker, director.channel)
        self._shuffled_size: int | None = None
        self._replaced_size = director.request.replaced_batch_size
        self._last_told: LoaderUsed | None = None
        self.iterations = 0
        self.draw_for_library: Callable[[Feed, Callable[[], Any]], Any] = lambda feed, fetch: fetch()

    def install(self) -> None:
        wrap(DataLoader, "__init__", self._build)
        wrap(DataLoader, "__iter__", self._iterate)
        wrap(internals.LoaderIterator, "__next__", self._next_batch)

    def feed_of(self, iterator: Any) -> Feed | None:
        return self._feeds.get(iterator) if isinstance(iterator, internals.LoaderIterator) else None

    def serve_worst(self, feed: Feed, current: Pass) -> int:
        """Has the loader give its worst batches next, and says how many those are."""
        if not feed.is_indexed:
            return 0
        with self._loading():
            batches = self._worst.of(feed.loader, feed.line)
        self._due[feed.loader] = batches, current
        return len(batches)

    @contextmanager
    def hurrying(self, feeds: list[Feed], count: int | None) -> Iterator[None]:
        """While it lasts, the next `count` batches are not loaded. A stream's are, to find the largest."""
        for feed in feeds:
            if feed.length is not None and (feed.is_indexed or not self._request.estimate):
                feed.real_from = feed.length - 1 if count is None else min(feed.position + count - 1, feed.length - 1)
        try:
            yield
        finally:
            for feed in feeds:
                feed.real_from, feed.stand_in = 0, []

    def _build(self, original: Function, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if self._shuffled_size is None and is_shuffled(loader):
            self._shuffled_size = batch_size_of(loader)

    def _iterate(self, original: Function, loader: Any) -> Any:
        self._resize(loader)
        self.iterations += 1
        with self._loading(), _with_few_workers(loader):
            iterator = original(loader)
        if isinstance(iterator, internals.LoaderIterator):  # persistent workers reuse theirs
            self._feeds[iterator] = Feed(loader, _length_of(loader))
        return iterator

    def _resize(self, loader: Any) -> None:
        """Loaders of the training loader's size most likely share its setting, so they are resized with it."""
        if self._request.batch_size is None or (own := batch_size_of(loader)) is None:
            return
        if self._replaced_size is None:
            self._replaced_size = self._shuffled_size or own
            self._director.channel.send(Resized(self._replaced_size))
        if own == self._replaced_size:
            with suppress(AttributeError):  # the parent sees that the size has stayed
                setattr(batcher := _batcher(loader), _OWN_SIZE, own)
                batcher.batch_size = self._request.batch_size

    def _next_batch(self, original: Function, iterator: Any) -> Any:
        feed, director = self._feeds.get(iterator), self._director
        if feed is None or not director.is_listening or threading.current_thread() is not threading.main_thread():
            return original(iterator)
        if feed.position < feed.real_from:
            feed.stand_in = feed.stand_in or [self._copy_or_load(original, iterator, feed)]
            feed.position, feed.has_hurried = feed.position + 1, True
            return feed.stand_in[0]
        feed.line = feed.line or places.user_line()
        if director.thread.pulling is None and _is_drawn_by_library():
            return self.draw_for_library(feed, lambda: self._fetch(original, iterator, feed))
        batch = self._fetch(original, iterator, feed)
        if director.thread.stack:
            current, pulling = director.thread.stack[-1], director.thread.pulling
            director.announce()
            current.step.drew_batch = True
            for feeds in (current.feeds, *([] if pulling is None else [pulling.feeds])):
                feeds[:] = [*(each for each in feeds[-7:] if each.loader is not feed.loader), feed]
        return batch

    def _fetch(self, original: Function, iterator: Any, feed: Feed) -> Any:
        loader = feed.loader
        if feed.has_hurried and feed.position == feed.length:
            raise StopIteration
        batch = self._copy_or_load(original, iterator, feed)
        feed.position += 1
        feed.elements += size_of(batch)
        size = batch_size_of(loader)
        used = LoaderUsed(feed.line, size, getattr(_batcher(loader), _OWN_SIZE, size), length_of(loader.dataset))
        if used != self._last_told:
            self._director.channel.note(used)
            self._last_told = used
        due, current = self._due.get(loader, ([], None))
        if due and current is not None:
            current.step.periods.append(IRREGULAR)
            return due.pop(0)
        if feed.has_hurried and feed.position == feed.length and (rest := _last_batch_size(loader)):
            with self._loading():  # so that what the loop has gathered adds up to the data set's length
                return internals.fetch(loader, next(iter(loader.batch_sampler))[:rest])
        return batch

    def _copy_or_load(self, original: Function, iterator: Any, feed: Feed) -> Any:
        """Decoding images takes most of an estimate's time. Once two batches were alike, the rest are copies."""
        loader = feed.loader
        if (model := self._models.get(loader)) is not None and model[1]:
            if feed.position == feed.length:
                raise StopIteration
            feed.has_hurried = True
            with internals.untracked():
                return copy.deepcopy(model[1][0])
        batch = self._load(original, iterator, feed)
        if self._request.shapes_only and feed.is_indexed and feed.length and feed.loads_on_host:
            sizes = list(extents(batch))
            is_costly = sum(sizes) >= _COSTLY_ELEMENTS or (batch_size_of(loader) or 1) >= _COSTLY_SAMPLES
            is_alike = model is not None and model[0] == sizes and is_costly
            with internals.untracked():
                self._models[loader] = sizes, [copy.deepcopy(batch)] if is_alike else []
            if is_alike and not loader.persistent_workers:
                loader.num_workers, loader.prefetch_factor, loader.timeout = 0, None, 0
        return batch

    def _load(self, original: Function, iterator: Any, feed: Feed) -> Any:
        """Loading takes many tiny operations. Once they have been seen to stay on the host, they are not tracked."""
        tracker = self._director.tracker
        allocations, operations = tracker.allocations, tracker.operations
        try:
            with self._loading(is_stream=not feed.is_indexed):
                if feed.loads_on_host:
                    with internals.untracked():
                        return original(iterator)
                batch = original(iterator)
        finally:
            tracker.operations = operations + (batch_size_of(feed.loader) or 0) // _COSTLY_SAMPLES * _LOADING_COST
        feed.loads_on_host = tracker.allocations == allocations
        return batch

    @contextmanager
    def _loading(self, *, is_stream: bool = False) -> Iterator[None]:
        thread = self._director.thread
        before, thread.is_loading, thread.is_streaming = (thread.is_loading, thread.is_streaming), True, is_stream
        try:
            yield
        finally:
            thread.is_loading, thread.is_streaming = before


@contextmanager
def _with_few_workers(loader: Any) -> Iterator[None]:
    """Each takes time to start and loads ahead, for a pass that draws a few batches. A stream is split among them."""
    workers = loader.num_workers
    if not isinstance(loader.dataset, IterableDataset):
        loader.num_workers = min(workers, _MOST_WORKERS)
    try:
        yield
    finally:
        loader.num_workers = workers


def _is_drawn_by_library() -> bool:
    """As opposed to by the user's code, perhaps through a library's wrapper such as a progress bar."""
    for frame in places.frames():
        code = frame.f_code
        is_wrapper = code.co_flags & inspect.CO_GENERATOR or code.co_name == "__next__"
        if places.is_users(code.co_filename) or (code.co_filename in places.hooked_libraries and not is_wrapper):
            return False
        if not is_wrapper and not code.co_filename.startswith(places.PROBE_FOLDER):
            return True
    return True


def is_shuffled(loader: Any) -> bool:
    sampler = getattr(_batcher(loader), "sampler", None)
    return (
        sampler is not None
        and not isinstance(sampler, SequentialSampler)
        and getattr(sampler, "shuffle", True)
        and hasattr(sampler, "__len__")
    )


def batch_size_of(loader: Any) -> int | None:
    return getattr(_batcher(loader), "batch_size", None)


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def _length_of(loader: Any) -> int | None:
    if isinstance(loader.dataset, IterableDataset):
        samples = length_of(loader.dataset)
        return None if samples is None else -(-samples // (batch_size_of(loader) or 1))
    return length_of(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)


def _last_batch_size(loader: Any) -> int:
    """0 unless it is a short one."""
    batcher = loader.batch_sampler
    if type(batcher) is not BatchSampler or batcher.drop_last or isinstance(loader.dataset, IterableDataset):
        return 0
    return (length_of(batcher.sampler) or 0) % batcher.batch_size


def _batcher(loader: Any) -> Any:
    """accelerate wraps the batch sampler in one of its own."""
    batcher = loader.batch_sampler
    batcher = getattr(batcher, "batch_sampler", batcher)
    return batcher if hasattr(batcher, "batch_size") else None
