"""Puts the probe's parts in place once torch is imported, and takes them down at the end."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import Any

import torch.distributed

from . import adapters, internals, keepers, places, real_cards, uncompiled, virtual
from .calls import Calls
from .channel import Channel
from .loops import frameworks, idle_hooks
from .loops.director import Director
from .loops.hooks import ListeningHooks
from .loops.library_loops import LibraryLoops
from .loops.loaders import Loaders
from .loops.windows import Windows
from .patching import Function, wrap
from .protocol import Request
from .remedies import Remedies
from .sampler import Sampler
from .trace import Gap, Ranked, RanOut
from .tracker import Tracker

_NOTABLE_STATE = 2**26


class Instruments:
    def __init__(self, request: Request, channel: Channel) -> None:
        is_virtual = request.device == "virtual" or (request.device == "auto" and not real_cards.are_usable())
        major, minor = request.capability
        self._channel = channel
        self._tracker = tracker = Tracker(channel, is_virtual=is_virtual, capability=(major, minor))
        self._cards = real_cards.RealCards(tracker, channel)
        self._sampler = Sampler(request, tracker, channel)
        self._director = director = Director(request, tracker, self._sampler, channel)
        self._has_run_out = False
        loaders = Loaders(director)
        library = LibraryLoops(director, loaders)
        self._calls = Calls(director)
        for part in (loaders, library, self._calls):
            part.install()
        frameworks.install(director, library, channel)
        uncompiled.install(tracker, channel)
        if not request.estimate:
            keepers.install()
        if is_virtual:
            kernels = virtual.install(tracker, request, channel)
            adapters.install(adapters.Setting(request, channel, kernels, director.on_update))
        else:
            self._cards.install()
            director.after_step = self._cards.tell
        if torch.distributed.is_available():
            for owner in (torch.distributed, torch.distributed.distributed_c10d):
                wrap(owner, "init_process_group", self._join_group)
        self._remedies = Remedies(director)
        tracker.on_out_of_memory = self._on_out_of_memory
        tracker.computes_values = not request.estimate
        tracker.on_result = Windows(director).after
        tracker.on_operation = None if request.estimate else self._sampler.before_operation
        wrap(threading.Thread, internals.THREAD_ENTRY, self._in_thread)
        wrap(internals.LOADER_WORKER, "_worker_loop", self._in_loader_worker)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        idle_hooks.use(ListeningHooks(director, loaders))
        tracker.announce()
        tracker.__enter__()

    def finish(self, *, is_out_of_memory: bool, frames: list[FrameType]) -> None:
        """`frames` are those that an exception has left, whose variables are still alive."""
        director = self._director
        self._sampler.stand_down()
        if is_out_of_memory and not self._has_run_out:
            self._sampler.weigh_peak(frames)
        self._cards.tell()
        is_missed = not director.has_backward or (director.has_optimizer and not director.has_update)
        if director.has_skipped_training and is_missed:
            missed = "No optimizer stepped" if director.has_backward else "The loops can train, but nothing was trained"
            advice = "Raise `--steps`, or set the script's options so that it trains sooner."
            self._channel.send(Gap(f"{missed} in the steps that were run. {advice}", "blocks"))
        if director.has_skipped_training and (size := sum(self._calls.state_not_made.values())) >= _NOTABLE_STATE:
            text = (
                "Some of the optimizer's weights got no gradient in the steps that were run. If later steps train them,"
            )
            self._channel.send(Gap(f"{text} that takes up to {size / 2**20:,.0f} MiB more.", "doubt", size))
        for gap in filter(None, (each.gap() for each in director.chances.values())):
            self._channel.send(gap)
        self._remedies.tell(self._channel)
        self._tracker.is_active = False

    def is_at_work_in(self, thread: threading.Thread) -> bool:
        is_waited_for = thread.is_alive() and not thread.daemon and thread is not threading.current_thread()
        frame = sys._current_frames().get(thread.ident or 0)
        return is_waited_for and frame is not None and bool(places.user_stack(frame))

    def _join_group(self, original: Function, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self._channel.send(Ranked(torch.distributed.get_rank(), torch.distributed.get_world_size()))

    def _on_out_of_memory(self) -> None:
        if not self._has_run_out:
            self._has_run_out = True
            self._sampler.weigh_peak()
            self._channel.send(RanOut(places.user_line()))

    def _in_thread(self, original: Function, thread: threading.Thread) -> None:
        internals.enter_in_this_thread(self._tracker)
        try:
            original(thread)
        finally:
            internals.leave_in_this_thread()

    def _in_loader_worker(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self._tracker.is_active = False
        idle_hooks.use(idle_hooks.Hooks())
        with internals.untracked():
            return original(*args, **kwargs)

    def _after_fork(self) -> None:
        self._sampler.stand_down()
        self._director.thread.stack.clear()
        self._channel.start_over()
        self._tracker.announce()
