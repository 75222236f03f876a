"""For `run`: weighs the script's variables after each step, and at the peak."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from . import internals
from .channel import Channel
from .holders import Holding, holdings
from .protocol import Request
from .reach import roots_in
from .trace import GraphUsed, Held, Line, PeakHolders, Stack
from .tracker import Tracker
from .watch import Tracer, Watch

_MOST_HOLDERS_NAMED = 5
_NEW_PEAK = 1.1
"""The peak's holders are weighed again when it has risen by this factor."""
_SMALLEST_PEAK = 2**16


class Sample(NamedTuple):
    holders: tuple[Held, ...]
    lines: tuple[Line, ...]
    beside_device: int
    """Rises with whatever is kept on the host."""


@dataclass
class _Memory:
    """Of one pass."""

    weights: dict[str, int] | None = None
    grown: set[str] = field(default_factory=set)
    watch: Watch | None = None
    growers: dict[str, set[Stack]] = field(default_factory=dict)
    rebinders: dict[str, set[Stack]] = field(default_factory=dict)
    """The latest of each. A holder may gain weight a step later, once a variable has let go of the new item."""


class Sampler:
    def __init__(self, request: Request, tracker: Tracker, channel: Channel) -> None:
        self._tracker, self._channel = tracker, channel
        self._is_on = not request.estimate
        self._tracer = Tracer(tracker, {(path, line) for path, line in request.watched_lines})
        self._passes: dict[object, _Memory] = {}
        self._weighed_at = 0.0

    def sample(self, current: object) -> Sample | None:
        if not self._is_on:
            return None
        memory = self._passes.setdefault(current, _Memory())
        watch = self._tracer.stop(memory.watch) if memory.watch else None
        if memory.weights is None and self._tracker.allocated * _NEW_PEAK >= self._weighed_at:
            self.weigh_peak()  # between steps, things go by their lasting names
        found = holdings(self._tracker)
        weights = {name: each.device_bytes + each.host_bytes + len(each.nodes) for name, each in found.items()}
        before, memory.weights = memory.weights, weights
        growing = {name for name, weight in weights.items() if before is not None and weight > before.get(name, 0)}
        memory.grown |= growing
        memory.growers |= watch.growers if watch else {}
        memory.rebinders |= watch.rebinders if watch else {}
        for name in growing:
            if (node := found[name].latest_graph) is not None:
                node.register_prehook(lambda gradients, name=name: self._channel.note(GraphUsed(None, name)))
        held = tuple(
            _held(name, each, self._retainers(name, each, memory) if name in growing else ())
            for name, each in found.items()
            if weights[name]
        )
        memory.watch = self._tracer.start({name: found[name] for name in memory.grown if name in found})
        lines = tuple(sorted(watch.lines)) if watch else ()
        return Sample(held, lines, sum(each.host_bytes + each.graph_nodes for each in held))

    def stop_watching(self, current: object) -> None:
        if (memory := self._passes.pop(current, None)) is not None and memory.watch is not None:
            self._tracer.stop(memory.watch)

    def overlook_changes(self) -> None:
        """Those that the probe itself has just made."""
        self._tracer.overlook_changes()

    def stand_down(self) -> None:
        for each in list(self._passes):
            self.stop_watching(each)

    def before_operation(self) -> None:
        self._tracer.join_thread()
        allocated = self._tracker.allocated
        is_due = allocated > max(_SMALLEST_PEAK, self._weighed_at * _NEW_PEAK) and not internals.is_in_backward()
        if is_due and threading.current_thread() is threading.main_thread():
            self.weigh_peak()

    def weigh_peak(self, frames: list[FrameType] | None = None) -> None:
        if self._is_on:
            self._weighed_at = max(self._weighed_at, self._tracker.allocated)
            found = holdings(self._tracker, None if frames is None else roots_in(frames), counts_once=True)
            largest = sorted(found.items(), key=lambda entry: -entry[1].device_bytes)[:_MOST_HOLDERS_NAMED]
            self._channel.send(PeakHolders(tuple(_held(*each, ()) for each in largest if each[1].device_bytes)))

    def _retainers(self, name: str, holding: Holding, memory: _Memory) -> tuple[Stack, ...]:
        """The lines that lengthened or replaced it, or else those that made the largest of its new tensors."""
        if holding.kept and holding.kept.made_at:
            return (holding.kept.made_at,)
        if (watch := memory.watch) is None or name not in watch.names:
            return ()
        lengthened, replaced = memory.growers.get(name), memory.rebinders.get(name)
        is_replaced_first = holding.kept is not None or not lengthened
        blocks = {key: self._tracker.blocks.get(key) for key in holding.own_storages if key in watch.writers}
        sizes = {key: block.size if block else 0 for key, block in blocks.items()}
        largest = max(sizes.values(), default=0)
        written = {watch.writers[key] for key, size in sizes.items() if size >= largest / 2}
        return tuple(sorted((is_replaced_first and replaced) or lengthened or written))


def _held(name: str, holding: Holding, retainers: tuple[Stack, ...]) -> Held:
    weight = holding.device_bytes, holding.host_bytes, len(holding.nodes), holding.tensors
    return Held(name, *weight, retainers, holding.kept.by if holding.kept else None)
