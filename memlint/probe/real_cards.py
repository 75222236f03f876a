"""Reads torch's allocator on each real card that the script uses."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any

import torch

from .channel import Channel
from .patching import Function, wrap
from .trace import CardTotals
from .tracker import Tracker


def are_usable() -> bool:
    """`is_available` would start CUDA before the script can set CUDA_VISIBLE_DEVICES; counting goes through NVML."""
    if torch.cuda.device_count() == 0:
        return False
    with suppress(OSError):  # NVML also counts cards whose driver is too old for this torch
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(driver := ctypes.c_int()))
        return driver.value // 1000 >= int((torch.version.cuda or "0").partition(".")[0])
    return True


class RealCards:
    def __init__(self, tracker: Tracker, channel: Channel) -> None:
        self._tracker, self._channel = tracker, channel
        self._totals: dict[int, CardTotals] = {}

    def install(self) -> None:
        for namespace in (torch.cuda, torch.cuda.memory, getattr(torch, "accelerator", None)):
            wrap(namespace, "reset_peak_memory_stats", self._before_reset)

    def tell(self) -> None:
        """Only of cards that hold the script's tensors, as a question to another would take memory on it."""
        for card in [each for each in self._tracker.by_card if each >= 0] if self._tracker.device == "cuda" else ():
            known = self._totals.get(card, CardTotals(card, 0, 0, None, None))
            capacity, outside, statistics = known.capacity, known.outside, {}
            with suppress(RuntimeError):  # after an error on the card, every call raises
                statistics = torch.cuda.memory_stats(card)
                free, capacity = torch.cuda.mem_get_info(card)
                outside = capacity - free - statistics.get("reserved_bytes.all.current", 0)
            allocated = max(known.peak_allocated, statistics.get("allocated_bytes.all.peak", 0))
            reserved = max(known.peak_reserved, statistics.get("reserved_bytes.all.peak", 0))
            self._totals[card] = CardTotals(card, allocated, reserved, capacity, outside)
            self._channel.note(self._totals[card])

    def _before_reset(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self.tell()
        return original(*args, **kwargs)
