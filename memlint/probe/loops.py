"""Finds the script's loops, cuts them short, and says when it has seen enough."""

from __future__ import annotations

import dis
import time
import weakref
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader, SequentialSampler

from . import internals, places
from .patching import Function, wrap
from .protocol import Channel, Request, launcher_number
from .sampler import Sampler
from .tracker import Tracker

_MOST_STEPS_TO_UPDATE = 260
"""With gradient accumulation, a loop goes on until the optimizer has stepped twice, or this far."""
_MOST_PASSES = 12
_SECONDS_FOR_UNCUT_LOOP = 10
_MOST_UNCUT_STEPS = 20_000
_OWN_SIZE = "_memlint_own_batch_size"
"""Kept on the batch sampler, which several loaders may share."""


class Enough(BaseException):
    """Ends the script. It is no `Exception`, so that the script's own handlers let it pass."""


@dataclass(eq=False)
class Run:
    """One pass of one loop."""

    number: int
    key: object
    counted_by: str
    steps: int = 0
    trains: bool = False
    loads_on_host: bool = False
    started: float = 0


class Loops:
    def __init__(self, request: Request, tracker: Tracker, sampler: Sampler, channel: Channel) -> None:
        self._request, self._tracker, self._sampler, self._channel = request, tracker, sampler, channel
        self.updates = 0
        self.is_active = True
        self.unreached = {(path, line) for path, line in request.watched_lines}
        self._count = 0
        self._by_iterator: weakref.WeakKeyDictionary[Any, Run] = weakref.WeakKeyDictionary()
        self._loaders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._open: list[tuple[weakref.ref[Any], Run]] = []
        self._uncut: dict[str, Run] = {}
        self._seen_stacks: dict[str, set[object]] = {"forward": set(), "backward": set()}
        self._passes: Counter[object] = Counter()
        self._training_keys: set[object] = set()
        self._framework_lengths: weakref.WeakSet[Any] = weakref.WeakSet()
        self._shuffled_size: int | None = None
        self._replaced_size = request.replaced_batch_size

    def install(self) -> None:
        wrap(DataLoader, "__init__", self._build)
        wrap(DataLoader, "__iter__", self._iterate)
        wrap(DataLoader, "__len__", self._length)
        wrap(internals.LoaderIterator, "__next__", self._next_batch)

    def on_forward(self, stack: object) -> None:
        if not self._current_run():
            self._count_repeat("forward", stack)

    def on_backward(self, stack: object) -> None:
        """Called once the backward pass is over."""
        self._uncut.pop("forward", None)
        self._seen_stacks["forward"].clear()
        if (run := self._current_run()) is not None:
            run.trains = True
            self._training_keys.add(run.key)
            self._channel.send("trains", run=run.number)
        else:
            self._count_repeat("backward", stack)

    def _current_run(self) -> Run | None:
        self._open = [(iterator, run) for iterator, run in self._open if iterator() is not None]
        return self._open[-1][1] if self._open else None

    def _count_repeat(self, counted_by: str, stack: object) -> None:
        """A loop without a loader has come round when the same call is made again."""
        run, seen = self._uncut.get(counted_by), self._seen_stacks[counted_by]
        if run is None and stack in seen:
            run = self._uncut[counted_by] = self._begin(stack, counted_by, line=places.user_line())
        seen.add(stack)
        if run is None or run.key != stack:
            return
        run.steps += 1
        needs_updates = counted_by == "backward" and self.updates < 2 and run.steps < _MOST_STEPS_TO_UPDATE
        if run.steps <= self._request.steps + 1 or needs_updates:
            self._sampler.sample(run.number, run.steps - 1)
        elif not self._is_worth_going_on(run):
            raise Enough

    def _is_worth_going_on(self, run: Run) -> bool:
        """Such a loop cannot be cut short. It is left to run for a while if training or a finding may lie beyond it."""
        self._sampler.stop_watching()
        if run.steps > _MOST_UNCUT_STEPS or (
            run.counted_by == "backward" and not self.unreached - self._sampler.reached
        ):
            return False
        is_alone = launcher_number("WORLD_SIZE", 1) == 1  # ranks must stop at the same step
        return is_alone and time.monotonic() - run.started < _SECONDS_FOR_UNCUT_LOOP

    def _begin(self, key: object, counted_by: str, **details: object) -> Run:
        self._count += 1
        self._passes[key] += 1
        self._channel.send("run", run=self._count, loop=list(self._passes).index(key), counted_by=counted_by, **details)
        return Run(self._count, key, counted_by, started=time.monotonic())

    def _build(self, original: Function, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if self._shuffled_size is None and _is_shuffled(loader):
            self._shuffled_size = _batch_size(loader)

    def _iterate(self, original: Function, loader: Any) -> Any:
        self._resize(loader)
        iterator = original(loader)
        if isinstance(iterator, internals.LoaderIterator):
            self._loaders[iterator] = loader
            self._by_iterator.pop(iterator, None)  # persistent workers reuse theirs
        return iterator

    def _resize(self, loader: Any) -> None:
        """Loaders of the training loader's size most likely share its setting, so they are resized with it."""
        if self._request.batch_size is None or (own := _batch_size(loader)) is None:
            return
        if self._replaced_size is None:
            self._replaced_size = self._shuffled_size or own
            self._channel.send("guess", replaced_batch_size=self._replaced_size)
        if own == self._replaced_size:
            with suppress(AttributeError):  # the parent sees that the size has stayed
                setattr(batcher := _batcher(loader), _OWN_SIZE, own)
                batcher.batch_size = self._request.batch_size

    def _length(self, original: Function, loader: Any) -> int:
        """A framework validates after the last batch that `len` promised, so it is told the shortened length."""
        length: int = original(loader)
        if places.caller().f_globals.get("__name__", "").partition(".")[0] not in places.FRAMEWORKS:
            return length
        self._framework_lengths.add(loader)
        return min(length, self._request.steps)

    def _next_batch(self, original: Function, iterator: Any) -> Any:
        loader = self._loaders.get(iterator)
        if loader is None or not self.is_active:
            return original(iterator)
        if _is_explicit_next(places.caller()):  # it may not be ready for the end, so its loop is counted by its calls
            self._channel.send("batch", **_described(loader))
            return original(iterator)
        run = self._by_iterator.get(iterator) or self._begin_pass(iterator, loader)
        is_due = (
            run.trains
            and self.updates < 2
            and run.steps < _MOST_STEPS_TO_UPDATE
            and loader not in self._framework_lengths
        )
        is_last = run.steps >= self._request.steps and not is_due
        self._open = [*(each for each in self._open if each[1] is not run), (weakref.ref(iterator), run)]
        self._sampler.sample(run.number, run.steps, is_last=is_last)
        try:
            if is_last:
                raise StopIteration
            run.steps += 1
            return self._fetch(original, iterator, run)
        except StopIteration:
            self._open = [each for each in self._open if each[1] is not run]
            raise

    def _fetch(self, original: Function, iterator: Any, run: Run) -> Any:
        """Loading takes many tiny operations. Once they have been seen to stay on the host, they are not tracked."""
        if run.loads_on_host:
            with internals.untracked():
                return original(iterator)
        before = self._tracker.allocations
        batch = original(iterator)
        run.loads_on_host = self._tracker.allocations == before
        return batch

    def _begin_pass(self, iterator: Any, loader: Any) -> Run:
        samples, size = _length_of(loader.dataset), _batch_size(loader)
        key = places.user_line(), samples, size, bool(_is_shuffled(loader))
        epochs = 2 if self._request.finds_leaks else 1
        if self._passes[key] >= (epochs if key in self._training_keys and self.updates >= 2 else _MOST_PASSES):
            raise Enough
        length = _length_of(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)
        run = self._by_iterator[iterator] = self._begin(key, "loader", length=length, **_described(loader))
        self._uncut.pop("forward", None)
        return run


def _is_explicit_next(frame: FrameType) -> bool:
    is_loop = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("FOR_ITER", "SEND", "YIELD_FROM"))
    return places.is_users(frame.f_code.co_filename) and not is_loop


def _is_shuffled(loader: Any) -> bool:
    sampler = getattr(_batcher(loader), "sampler", None)
    return (
        sampler is not None
        and not isinstance(sampler, SequentialSampler)
        and getattr(sampler, "shuffle", True)
        and hasattr(sampler, "__len__")
    )


def _batcher(loader: Any) -> Any:
    """accelerate wraps the batch sampler in one of its own."""
    batcher = loader.batch_sampler
    batcher = getattr(batcher, "batch_sampler", batcher)
    return batcher if hasattr(batcher, "batch_size") else None


def _batch_size(loader: Any) -> int | None:
    return getattr(_batcher(loader), "batch_size", None)


def _described(loader: Any) -> dict[str, object]:
    size = _batch_size(loader)
    return {
        "line": places.user_line(),
        "batch_size": size,
        "own_batch_size": getattr(_batcher(loader), _OWN_SIZE, size),
        "samples": _length_of(loader.dataset),
    }


def _length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None
