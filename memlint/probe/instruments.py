"""Puts the probe's parts in place, and sums up what they saw."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType

import torch

from . import cuda_kernels, virtual_card
from .calls import Calls
from .loops import Loops
from .protocol import Channel, Request
from .sampler import Sampler
from .shapes import ShapesOnly
from .tracker import Tracker
from .write_guard import WriteGuard


class Instruments:
    def __init__(self, request: Request, channel: Channel, guard: WriteGuard | None) -> None:
        device = _device(request)
        limit = request.capacity if device == "virtual" and not request.estimate else None
        self._channel = channel
        self._tracker = tracker = Tracker(device, limit=limit, keeps_history=device == "virtual")
        self._sampler = Sampler(tracker, channel, finds_holders=request.finds_leaks)
        self._loops = Loops(request, tracker, self._sampler, channel)
        self._shapes = ShapesOnly(tracker) if request.shapes_only else None
        self._guard = guard
        self._loops.install()
        Calls(request, tracker, self._loops, channel).install()
        if device == "virtual":
            virtual_card.install(tracker, request)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch warns that its kernels are being replaced
                cuda_kernels.install(tracker, tuple(request.capability))
        if self._guard is not None:
            self._guard.guard_native_writers()
            self._guard.overlay.changed.clear()  # what torch wrote at its import is not the script's doing
        tracker.runner = self._shapes.run if self._shapes else None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._stand_down)
        channel.send("start", device=tracker.device, capability=request.capability)
        tracker.__enter__()

    def finish(self, *, is_out_of_memory: bool, frames: list[FrameType]) -> None:
        """`frames` are those that an exception has left, whose variables are still alive."""
        tracker = self._tracker
        self._sampler.stop_watching()
        self._stand_down()
        holders = self._sampler.largest_holders(frames) if is_out_of_memory else {}
        self._channel.send(
            "finish",
            history=tracker.history,
            blocks=[[each.size, each.part, each.layer, each.line] for each in tracker.all_blocks],
            workspaces=sorted(tracker.workspaces.values()),
            operations=sorted(tracker.names),
            needed_values=self._shapes.needed_values if self._shapes else None,
            guarded=sorted(self._guard.overlay.changed) if self._guard else [],
            largest_holders=holders,
            **self._sampler.totals(),
        )

    def _stand_down(self) -> None:
        """Also in a loader's worker, which inherits everything."""
        self._tracker.is_active = self._loops.is_active = False
        sys.settrace(None)


def _device(request: Request) -> str:
    if request.device != "auto":
        return request.device
    # `is_available` would start CUDA before the script can set CUDA_VISIBLE_DEVICES; counting goes through NVML.
    return "cuda" if torch.cuda.device_count() > 0 else "virtual"
