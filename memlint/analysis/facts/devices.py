"""Where a tensor lives. A move to a device that is not provably the CPU goes to the accelerator."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

from memlint.analysis.events import Call, Trace
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Carried,
    Choice,
    Closure,
    Constant,
    Container,
    Link,
    Reference,
    Value,
    all_inputs,
    given_name,
    identities,
    literal,
    nearby,
    options,
    owners,
    plain,
)
from memlint.models.schema import Kind, Tag
from memlint.source import nodes as n


class Device(Enum):
    HOST = auto()
    ACCELERATOR = auto()


class Devices:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def of(self, value: Value) -> Device | None:
        """None where nothing in view says."""
        found = {self._decided(each) for each in nearby([value], self._undecided_inputs)} - {None}
        # Operands must share a device, apart from plain numbers and CPU scalars.
        return Device.ACCELERATOR if Device.ACCELERATOR in found else Device.HOST if found else None

    def is_copied_to_host(self, value: Value) -> bool:
        return any(each.op == "cpu" for each in nearby([value], self._undecided_inputs))

    def holds_module(self, module: Value) -> bool:
        wholes = (owner for each in identities(module) for owner in owners(each))
        return any(each in self._moved_modules or _is_built_on_accelerator(each) for each in wholes)

    @cached_property
    def moves(self) -> list[Value]:
        """Tensors that were moved to the accelerator, or made there."""
        results = [call.result for calls in self._trace.calls.values() for call in calls if call.result is not None]
        moved = [each for each in results if each.kind in (Kind.TENSOR, Kind.UNKNOWN) and each.link is not Link.APPLIED]
        return [each for each in dict.fromkeys(moved) if each.call and destination(each.call) is Device.ACCELERATOR]

    @cached_property
    def moves_at(self) -> dict[n.Node, list[Value]]:
        """For every caller."""
        found: dict[n.Node, list[Value]] = {}
        for move in self.moves:
            found.setdefault(move.node, []).append(move)
        return found

    def _undecided_inputs(self, value: Value) -> Sequence[Value]:
        if self._decided(value) is not None or value.kind in (Kind.PLAIN, Kind.MODULE, Kind.CALLABLE):
            return ()
        if value.link is Link.OPAQUE:
            return ()
        if isinstance(value, Choice) and any(self._decided(each) is Device.HOST for each in value.inputs):
            return ()
        return all_inputs(value)

    def _decided(self, value: Value) -> Device | None:
        if value.kind is Kind.ARRAY:
            return Device.HOST
        if value.op is Op.PARAMETER:
            hook = value.context.root.hook
            return Device.ACCELERATOR if hook and hook.is_step and value.context.frame.caller is None else None
        call = value.call
        if call is None or call.node is not value.node:
            return None
        if value.link is Link.APPLIED:
            return Device.ACCELERATOR if call.receiver is not None and self.holds_module(call.receiver) else None
        return destination(call)

    @cached_property
    def _moved_modules(self) -> set[Value]:
        calls = [call for name in ("to", "cuda", "type") for call in self._trace.named(name)]
        moved = [each.receiver for each in calls if each.receiver and destination(each) is Device.ACCELERATOR]
        placing = (each for each in self._trace.named(*self._trace.calls) if Tag.PICKS_GPU in each.model.tags)
        moved += [value for each in placing if each.model.passes_all for value in each.arguments]
        return {each for receiver in moved for each in identities(receiver)}


def _is_built_on_accelerator(module: Value) -> bool:
    keywords = module.call.keywords if module.call is not None and module.op is Op.LIBRARY else {}
    place = keywords.get("device_map") or keywords.get("device")
    if place is None:
        return Tag.PICKS_GPU in module.model.tags
    is_negative = isinstance(place.node, n.Literal) and place.node.value == -1
    return device_named(place) is Device.ACCELERATOR and not is_negative


def destination(call: Call) -> Device | None:
    """The device that a call moves a tensor to, or makes one on."""
    if call.method == "cuda" or (call.name.startswith("torch.cuda.") and call.name.endswith("Tensor")):
        return Device.ACCELERATOR
    if call.method == "cpu":
        return Device.HOST
    if call.method == "type":
        types = options(call.values[0]) if call.values else []
        is_of_gpu = any(isinstance(each, Reference) and each.name.startswith("torch.cuda.") for each in types)
        return Device.ACCELERATOR if is_of_gpu else None
    if call.method == "to":
        return device_named(call.argument(0, "device"))
    if call.name == "torch.load":
        location = call.argument(1, "map_location")
        return None if isinstance(location, Closure | Container) else device_named(location)
    return device_named(call.keywords.get("device")) if call.name.startswith(("torch.", "safetensors.")) else None


def device_named(value: Value | None) -> Device | None:
    """None for a dtype."""
    if value is None:
        return None
    found = {_named(each) for each in nearby([value], _alternatives) if not _alternatives(each)}
    return Device.ACCELERATOR if Device.ACCELERATOR in found else Device.HOST if Device.HOST in found else None


def _alternatives(value: Value) -> Sequence[Value]:
    if isinstance(value, Choice | Carried):
        return value.inputs
    return value.inputs[:1] if value.made_by == "torch.device" else ()


def _named(value: Value) -> Device | None:
    value = plain(value)
    if isinstance(value, Constant):
        return None if value.value is None else Device.HOST if value.value == "cpu" else Device.ACCELERATOR
    if isinstance(value, Reference) or value.op is Op.DTYPE or "dtype" in f"{value.key} {given_name(value)}":
        return None
    if isinstance(value.default, Reference) and value.default.name.startswith("torch."):
        return None
    return Device.HOST if literal(value.default) == "cpu" else Device.ACCELERATOR
