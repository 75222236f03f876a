"""Measures memory at each step's boundary, and sends it to the parent."""

from __future__ import annotations

from collections import Counter, deque
from types import FrameType

import torch

from .holders import Holding, Walker
from .places import Line
from .protocol import Channel
from .tracker import Tracker
from .watch import Stack, Watch

_WATCHED_STEPS = range(2, 5)
_MOST_HOLDERS_NAMED = 5
_Weight = tuple[int, int, int]


class Sampler:
    def __init__(self, tracker: Tracker, channel: Channel, *, finds_holders: bool) -> None:
        self._tracker = tracker
        self._channel = channel
        self._walker = Walker(tracker) if finds_holders else None
        self.reached: set[Line] = set()
        self._watch: Watch | None = None
        self._previous: dict[int, dict[str, _Weight]] = {}

    def sample(self, run: int, step: int, *, is_last: bool = False) -> None:
        """`run` numbers one pass of one loop."""
        watch, self._watch = self._watch, None
        writers = watch.stop() if watch else {}
        self.reached.update(watch.lines if watch else ())
        holdings = self._walker.holdings() if self._walker else {}
        weights = {name: (each.device_bytes, each.host_bytes, len(each.nodes)) for name, each in holdings.items()}
        weights = {name: weight for name, weight in weights.items() if any(weight)}
        before = self._previous.get(run, {})
        growing = {name: holdings[name] for name, weight in weights.items() if sum(weight) > sum(before.get(name, ()))}
        self._previous[run] = weights
        self._channel.send(
            "sample",
            run=run,
            holders=weights,
            bounded=[name for name, each in growing.items() if _is_bounded(each)],
            retainers={name: _retainers(name, each, watch, writers) for name, each in growing.items()} if watch else {},
            lines=[[*line, count] for line, count in watch.lines.items()] if watch else [],
            by_line=self._bytes_by_line() if step == 1 else [],
            event=len(self._tracker.history or ()),
            **self.totals(),
        )
        if self._walker and step in _WATCHED_STEPS and not is_last:
            self._watch = Watch(self._tracker, growing)
            self._watch.start()

    def stop_watching(self) -> None:
        if self._watch is not None:
            self._watch.stop()
            self._watch = None

    def totals(self) -> dict[str, object]:
        tracker = self._tracker
        totals: dict[str, object] = {"device": tracker.device, "allocated": tracker.allocated, "peak": tracker.peak}
        if tracker.device == "cuda" and torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            stats = torch.cuda.memory_stats()
            free, capacity = torch.cuda.mem_get_info()
            totals |= {
                "allocated": stats["allocated_bytes.all.current"],
                "peak": stats["allocated_bytes.all.peak"],
                "peak_reserved": stats["reserved_bytes.all.peak"],
                "capacity": capacity,
                "outside": capacity - free - stats["reserved_bytes.all.current"],
            }
        return totals

    def _bytes_by_line(self) -> list[list[object]]:
        totals: Counter[Line] = Counter()
        for block in list(self._tracker.blocks.values()):
            if block.line is not None:
                totals[block.line] += block.size
        return [[*line, size] for line, size in totals.items()]

    def largest_holders(self, frames: list[FrameType]) -> dict[str, int]:
        holdings = self._walker.holdings(frames) if self._walker else {}
        largest = sorted(holdings.items(), key=lambda entry: -entry[1].device_bytes)[:_MOST_HOLDERS_NAMED]
        return {name: each.device_bytes for name, each in largest if each.device_bytes}


def _is_bounded(holding: Holding) -> bool:
    """A window of recent values, as opposed to a replay buffer."""
    return any(
        isinstance(each, deque) and each.maxlen is not None and each.maxlen <= 1000 for each in holding.collections[:1]
    )


def _retainers(name: str, holding: Holding, watch: Watch, writers: dict[int, Stack]) -> list[Stack]:
    written = {writers[key] for key in holding.own_storages if key in writers}
    return sorted(watch.growers.get(name) or written)
