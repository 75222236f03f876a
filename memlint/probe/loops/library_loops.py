"""Loops inside libraries, which are not rewritten. They are seen by the batches they draw and the calls they repeat."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader

from .. import places
from ..endings import Enough
from ..patching import Function, wrap
from ..trace import Gap
from . import library_files
from .chances import Chances
from .director import Director
from .framework_runs import FrameworkRun
from .loaders import Feed, Loaders, batch_size_of, is_shuffled, length_of
from .passes import Pass
from .user_loops import force_changes

_FEWEST_BATCHES, _MOST_STARTS = 6, 3
_BUDGET_TO_START_OVER, _BUDGET_IN_TRAINING, _BUDGET_BEFORE_TRAINING = 50_000, 100_000, 1_000_000
"""In tensor operations, for a loop that cannot be cut."""
_FEWEST_REPEATS, _MOST_LANDINGS, _MOST_EPOCHS_FOR_CHANCES = 20, 40, 12


@dataclass
class _Call:
    """One call from the user's code into a library."""

    where: tuple[int, int] | None
    run: FrameworkRun | None = None
    epochs: Pass | None = None
    batches: list[_Batches] = field(default_factory=list)
    repeats: Pass | None = None
    repeated: object = None
    seen: set[object] = field(default_factory=set)
    operations_before: int = 0
    has_skipped_epochs: bool = False
    """Up to the last two."""
    chances: Chances | None = None
    """Of the epochs."""
    landings: int = 0
    waits_until: int = 0
    """A count of epochs run."""
    has_no_files_left: bool = False
    """That could be rewritten."""


@dataclass
class _Batches:
    current: Pass
    feeds: list[Feed]
    limit: int | None
    chances: Chances
    is_exhausted: bool = False


class LibraryLoops:
    def __init__(self, director: Director, loaders: Loaders) -> None:
        self._director, self._loaders = director, loaders
        self._limit = max(director.request.steps, _FEWEST_BATCHES)
        self._call = _Call(None)
        self._latest_step: tuple[int, int] | None = None
        self._backward_passes = 0
        """In that step."""
        self._drawn: weakref.WeakKeyDictionary[Feed, int] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        wrap(DataLoader, "__len__", self._length)
        self._loaders.draw_for_library = self._draw
        self._director.before_work = self._before_work

    @contextmanager
    def scheduled(self, run: FrameworkRun) -> Iterator[None]:
        self._leave()
        self._current_call().run = run
        try:
            yield
        finally:
            self._leave()

    def note_branch(self, period: int) -> None:
        """The batch under way takes a branch that the real run takes once in so many."""
        for batches in self._call.batches:
            if batches.current.loop.trains:
                batches.current.step.periods.append(period)

    def _length(self, original: Function, loader: Any) -> int:
        """A framework validates after the last batch that `len` promised, so it is told the shortened length."""
        length: int = original(loader)
        for frame in places.frames(places.caller()):
            if frame.f_code.co_name != "__len__":  # past a wrapper of the loader
                is_cut = list(places.user_line() or ()) not in self._director.request.uncut_loops
                is_cut &= frame.f_code.co_filename not in places.hooked_libraries
                return min(length, self._limit) if places.is_framework(frame) and is_cut else length
        return length

    def _current_call(self) -> _Call:
        """The same for as long as the user's frame that made it stands at that call."""
        users = [(id(each), each.f_lasti) for each in places.frames() if places.is_users(each.f_code.co_filename)]
        call = self._call
        is_running = call.run or any(each in self._director.thread.stack for each in (call.epochs, call.repeats))
        if not (call.where in users if is_running else [call.where] == users[:1]):
            self._leave()
            self._call = _Call(users[0] if users else None, operations_before=self._director.tracker.operations)
        return self._call

    def _leave(self) -> None:
        for each in (self._call.epochs, self._call.repeats):
            if each is not None:
                self._director.end(each)
        self._call = _Call(None)

    def _draw(self, feed: Feed, fetch: Callable[[], Any]) -> Any:
        call = self._current_call()
        call.batches = [each for each in call.batches if each.current in self._director.thread.stack]
        batches = next((each for each in call.batches if feed in each.feeds), None) or self._begin_batches(call, feed)
        if batches.current.step.has_work:
            self._end_batch(batches)
        try:
            if batches.limit is not None and self._drawn.get(feed, 0) >= batches.limit:
                raise StopIteration
            if self._director.request.estimate and self._drawn.get(feed) == 2:
                self._loaders.serve_worst(feed, batches.current)
            batch = fetch()
        except StopIteration:
            batches.is_exhausted = True
            raise
        self._drawn[feed] = self._drawn.get(feed, 0) + 1
        batches.current.step.drew_batch = True
        return batch

    def _begin_batches(self, call: _Call, feed: Feed) -> _Batches:
        director, loader = self._director, feed.loader
        if call.batches and not (last := call.batches[-1]).current.steps_run and not last.current.step.has_work:
            last.feeds.append(feed)  # several loaders make up one batch
            return last
        if call.repeats is not None:
            director.end(call.repeats)
        key = feed.line, length_of(loader.dataset), batch_size_of(loader), bool(is_shuffled(loader))
        loop = director.loop(key, feed.line)
        if call.run is not None and call.run.is_between_epochs:
            call.run.is_between_epochs, loop.trains = False, True
        for each in call.batches:
            if each.current.loop is loop or not each.current.loop.trains or self._has_run_out(each):
                each.chances.close()
                director.end(each.current)
        if call.epochs not in director.thread.stack:
            call.epochs = director.begin(director.loop(("epochs", feed.line), feed.line))
            call.chances = Chances(director, call.epochs)
        elif loop.trains and call.epochs is not None and call.epochs.step.has_backward:
            self._end_epoch(call, call.epochs, feed)
        current = director.begin(loop)
        director.announce()
        current.length = feed.length
        batches = _Batches(current, [feed], self._limit if loop.may_cut else None, Chances(director, current))
        call.batches.append(batches)
        return batches

    def _has_run_out(self, batches: _Batches) -> bool:
        feed = batches.feeds[0]
        return batches.is_exhausted or self._drawn.get(feed, 0) in (batches.limit, feed.length)

    def _end_batch(self, batches: _Batches) -> None:
        current, director = batches.current, self._director
        run = self._call.run if current.loop.trains else None
        director.end_step(current)
        if run is None and current.loop.trains and current.steps_run == 1:
            self._start_over_with_its_files()
        may_move = current.loop.may_advance and not director.has_ranks
        if run is not None and may_move:
            run.find_tested_schedulers(director)
        if run is not None and current.steps_run == 1:
            per_epoch = run.batches_an_epoch(current.length) if current.length else math.inf
            if (epochs := self._call.epochs) is not None and epochs.index + 1 >= run.real_epochs(per_epoch):
                run.is_over = True  # a limit on steps would otherwise be filled with more shortened epochs
            length = min(per_epoch, run.batches)
            current.length = None if length == math.inf else int(length)
        is_forcing = current.steps_run >= 2 and may_move and batches.chances.take(may_walk=False)
        if batches.limit is None or (left := batches.limit - current.steps_run) < 1:
            return
        if left == 1:
            end = force_changes(current)
            self._skip(current, run, None if end is None else end - current.index - 1, is_certain=end is not None)
        elif run is not None and may_move and current.steps_run >= 3 and current.length and not is_forcing:
            landing = run.next_landing(current, current.length - left, 1, is_of_epochs=False)
            self._skip(current, run, (landing or 0) - current.index)

    def _end_epoch(self, call: _Call, epochs: Pass, feed: Feed) -> None:
        director, run = self._director, call.run
        director.end_step(epochs)
        epochs.is_outer = True
        if run is None:
            self._stop_if_over_budget(call, epochs, _BUDGET_IN_TRAINING if epochs.steps_run >= 4 else math.inf)
            return
        run.is_over = call.has_skipped_epochs  # a hook at an epoch's start runs before its first batch, so two follow
        per_epoch = run.batches_an_epoch(feed.length) if feed.length else math.inf
        count = run.real_epochs(per_epoch)
        epochs.length = None if count == math.inf else math.ceil(count)
        may_move = epochs.loop.may_advance and not director.has_ranks
        if run.is_over or not (epochs.steps_run >= 4 if director.has_ranks else epochs.is_settled(0)):
            return
        may_force = may_move and epochs.steps_run < _MOST_EPOCHS_FOR_CHANCES
        if epochs.steps_run < call.waits_until or (may_force and call.chances and call.chances.take(may_walk=False)):
            return
        per_epoch = 0 if per_epoch == math.inf else per_epoch
        if may_move and epochs.length and call.landings < _MOST_LANDINGS:
            landing = run.next_landing(epochs, epochs.length - 1, per_epoch, is_of_epochs=True)
            if landing is not None:
                call.landings, call.waits_until = call.landings + 1, epochs.steps_run + 2
                self._skip(epochs, run, landing - 1 - epochs.index, per_epoch, is_certain=run.is_certain)
                return
        call.has_skipped_epochs = True
        end = force_changes(epochs)
        rest = None if end is None else end - epochs.index - 2
        self._skip(epochs, run, rest, per_epoch, is_certain=end is not None and run.is_certain)

    def _skip(
        self,
        current: Pass,
        run: FrameworkRun | None,
        count: int | None,
        batches_a_step: float = 1,
        *,
        is_certain: bool = True,
    ) -> None:
        if run is not None and count is not None and count > 0 and current.loop.may_advance:
            run.advance(count, batches_a_step, is_of_epochs=current is self._call.epochs)
        self._director.skip(current, count, is_certain=is_certain)

    def _before_work(self, model: object) -> None:
        """Before a forward pass, and with None after a backward pass."""
        call = self._current_call()
        if model is None and call.run is None and self._director.is_listening:
            self._count_backward()
        if batches := [each for each in call.batches if each.current in self._director.thread.stack]:
            last = batches[-1]
            # A trainer that accumulates gradients may draw several batches before it runs any.
            is_ahead = last.is_exhausted or self._drawn.get(last.feeds[0], 0) - last.current.steps_run > 2
            if model is not None and is_ahead and last.current.step.has_backward:
                self._end_batch(last)
        else:
            self._count_repeat(call, None if model is None else id(model))

    def _count_backward(self) -> None:
        """So many in one step of the loops in view show that another loop trains, if only by calling the user back."""
        own = (self._call.epochs, self._call.repeats, *(each.current for each in self._call.batches))
        top = next((each for each in reversed(self._director.thread.stack) if each not in own), None)
        step = None if top is None else (top.number, top.steps_run)
        self._backward_passes = self._backward_passes + 1 if step == self._latest_step else 1
        self._latest_step = step
        if self._backward_passes == _FEWEST_BATCHES + 2 or (self._backward_passes == 1 and self._is_in_a_sweep()):
            self._start_over_with_files_of(places.frames())

    def _is_in_a_sweep(self) -> bool:
        """The outermost loop in view starts a third time. An estimate runs them all, as their settings may differ."""
        stack = self._director.thread.stack
        is_third = bool(stack) and stack[0].loop.passes == 3 and not any(each.steps_run for each in stack)
        return is_third and not self._director.request.estimate

    def _count_repeat(self, call: _Call, key: object) -> None:
        """A loop without a loader has come round when the same call is made again."""
        director = self._director
        top = director.thread.stack[-1] if director.thread.stack else None
        if top is not call.repeats and top is not None:
            key = key, top.number, top.steps_run
        if key not in call.seen:
            call.seen = {*call.seen, key} if len(call.seen) < 100 else {key}
            return
        key = key[0] if isinstance(key, tuple) else key
        if call.repeats not in director.thread.stack:
            call.repeats = director.begin(director.loop(("repeats", places.user_line()), places.user_line()))
            call.repeated, call.operations_before = key, director.tracker.operations
            director.announce()
        elif key is None:
            call.repeated = None
        if key == call.repeated and (current := call.repeats) is top and current is not None:
            director.end_step(current)
            budget = _BUDGET_IN_TRAINING if key is None else _BUDGET_BEFORE_TRAINING
            self._stop_if_over_budget(call, current, budget if current.steps_run >= _FEWEST_REPEATS else math.inf)

    def _stop_if_over_budget(self, call: _Call, current: Pass, budget: float) -> None:
        spent = self._director.tracker.operations - call.operations_before
        if spent > _BUDGET_TO_START_OVER and current.steps_run > 3 and not call.has_no_files_left:
            self._start_over_with_its_files()
        if spent > budget:
            self._director.skip(current, None, is_certain=False)
            raise Enough

    def _start_over_with_its_files(self) -> None:
        call = self._call
        self._start_over_with_files_of(takewhile(lambda each: (id(each), each.f_lasti) != call.where, places.frames()))
        call.has_no_files_left = True

    def _start_over_with_files_of(self, frames: Iterator[FrameType]) -> None:
        """Only a library's own code tells how long its loop is, and when it calls the user's back."""
        director = self._director
        if len(director.request.rewritten_files) < _MOST_STARTS and (met := library_files.of_the_loops_in(frames)):
            director.channel.send(met)
            # Not every trace is made again: one at another batch size is not.
            director.channel.send(
                Gap(f"The trial ended at a loop in {met.library} that it could not follow.", "blocks")
            )
            raise Enough
