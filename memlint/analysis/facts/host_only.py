"""Models that never leave the CPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from memlint.analysis.context import Root
from memlint.analysis.events import Call
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.devices import Device
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Constant,
    Container,
    Instance,
    Reference,
    Value,
    all_inputs,
    identities,
    identity,
    literal,
    nearby,
    owners,
)
from memlint.models import words
from memlint.models.schema import Tag

_DEVICE_WORD = r"(?i)cuda|gpu|device|accelerat|fabric|lightning|trainer|deepspeed|parallel|\.to\("
_MOVES_EVERYTHING = r"set_default_(?:tensor_type|device)|with torch\.device"
_MOVES_TO_A_GPU = r"""\.cuda\(|["']cuda|""" + _MOVES_EVERYTHING
_NAMES_OF_ACCELERATORS = words("cuda CUDA gpu GPU gpus mps")
_PLACING_LIBRARIES = words(
    "xla accelerate accelerator lightning pytorch_lightning transformers deepspeed DataParallel mmcv mmengine"
)
_MAY_PLACE = re.compile(r"\.cuda\b|import cuda|\.to\(|_device\(|torch\.device|\b(device|map_location)\s*=")
_MOVING = words("cuda to device DataParallel")
_LEAVE_IT_THERE = words("print info debug len isinstance save")
_HOST_FACTORIES = frozenset(
    f"torch.{each}"
    for each in words("tensor Tensor FloatTensor LongTensor from_numpy as_tensor zeros ones empty rand randn")
)
_FILES_OF_A_WHOLE_PROJECT = 5


class HostOnly:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow

    def runs(self, forwards: Sequence[Call]) -> bool:
        """True if all these calls are surely made on the CPU."""
        models = [one for each in forwards if each.receiver for one in identities(each.receiver)]
        if not models or any(map(self._is_shown_off, models)):
            return False
        objects = [each for each in models if not isinstance(each, Choice)]
        if objects and all(map(_is_built_in_view, objects)) and not self._may_be_placed(models, forwards):
            return True
        signs = self._is_never_moved, self._is_moved_to_the_cpu, self._is_read_by_numpy, self._is_fed_from_the_host
        return all(any(sign(each) for sign in signs) for each in forwards) or self.is_project_without_accelerator

    def _is_read_by_numpy(self, forward: Call) -> bool:
        """With no `.cpu()` on the way, which would raise on a GPU."""
        is_placed = any(self._flow.devices.of(each) is Device.ACCELERATOR for each in forward.values)
        readers = self._read_in_place.get(forward.result, ()) if forward.result and not is_placed else ()
        return any(each.context.branch is forward.context.branch for each in readers)

    def _is_fed_from_the_host(self, forward: Call) -> bool:
        """Its input is made without a device and never moved, which a model on a GPU would refuse."""
        flow, given = self._flow, [each for each in forward.values if not isinstance(each, Constant)]
        if given and all(each.op == "cpu" for each in given) and forward.followed is not None:
            return not any(each.context.forward is forward for each in self._moves_in(forward.context.root))
        made = [each for each in nearby(given[:1], _back_to_its_making) if not _back_to_its_making(each)]
        if not made or not all(map(_is_made_on_the_host, made)) or forward.receiver is None:
            return False
        if flow.devices.holds_module(forward.receiver) or self._matches(_MOVES_EVERYTHING):
            return False
        is_moved_inside = any(each.context.forward is forward for each in self._moves_in(forward.context.root))
        may_be_there = any(each.call and each.call.name == "torch.as_tensor" for each in made)  # it moves no tensor
        is_in_view = (forward.followed is not None and not may_be_there) or not forward.site.module.document.matches(
            _DEVICE_WORD
        )
        return is_in_view and not is_moved_inside and all(flow.devices.of(e) is not Device.ACCELERATOR for e in given)

    def _moves_in(self, root: Root) -> Sequence[Call]:
        return self._flow.trace.named_inside(root, "to", "cuda", "type", "type_as")

    @cached_property
    def _read_in_place(self) -> dict[Value, list[Call]]:
        found: dict[Value, list[Call]] = {}
        for call in self._flow.trace.named("numpy"):
            for each in nearby([call.receiver], _on_same_device) if call.receiver and not call.values else ():
                found.setdefault(each, []).append(call)
        return found

    def _is_shown_off(self, model: Value) -> bool:
        """A package's class that takes a device, built at the foot of its own file. Its users will pass another."""
        if not isinstance(model, Instance) or model.call is None or "device" not in model.call.keywords:
            return False
        home = model.of.frame.module
        return model.context.root.module is home and bool(self._flow.project.workspace.top_package(home.path))

    def _may_be_placed(self, models: list[Value], forwards: Sequence[Call]) -> bool:
        """A file on the way to the model or to its call speaks of a device, or the model or its input may be moved."""
        contexts = [each.context for each in models] + [each.context for each in forwards]
        frames = (frame for each in contexts for frame in each.frames())
        if any(module.document.matches(_DEVICE_WORD) for module in {each.module for each in frames}):
            return True
        classes = (one for each in models if isinstance(each, Instance) for one in each.of.lineage)
        devices, given = self._flow.devices, (value for each in forwards for value in each.values)
        is_moved = any(map(devices.holds_module, models)) or any(devices.of(e) is Device.ACCELERATOR for e in given)
        is_moved = is_moved or any(each.frame.module.document.matches(_MOVES_TO_A_GPU) for each in classes)
        return (
            is_moved
            or self._matches(_MOVES_EVERYTHING)
            or (not self._given_away.isdisjoint(models) and self._matches(_DEVICE_WORD))
        )

    def _is_moved_to_the_cpu(self, forward: Call) -> bool:
        """By the last move before this call, to a device that every caller leaves at "cpu"."""
        assert forward.receiver is not None
        root = forward.context.root
        own = (each for whole in owners(forward.receiver) for each in self._moves.get((whole, root), ()))
        last = max((each for each in own if each.time < forward.time), key=lambda each: each.time, default=None)
        if last is None or last.context.branch not in (None, *forward.context.branches()):
            return False
        device = last.argument(0, "device")
        device = device.inputs[0] if device and device.made_by == "torch.device" and device.inputs else device
        is_of_host_type = isinstance(device, Reference) and device.name == "torch.FloatTensor"
        is_named = isinstance(device, Constant) and device.is_sure and device.value == "cpu"
        return last.method == "cpu" or is_of_host_type or is_named

    def _is_never_moved(self, forward: Call) -> bool:
        """It is built and given its weights in view, so a move would be in view too."""
        assert forward.receiver is not None
        devices = self._flow.devices
        wholes = [owner for each in identities(forward.receiver) for owner in owners(each)]
        if self._loaded.isdisjoint(wholes) or not all(map(_is_plain_torch, wholes)):
            return False
        if not self._given_away.isdisjoint(wholes):
            return False
        is_placed = devices.holds_module(forward.receiver) or self._matches(_MOVES_EVERYTHING)
        return not is_placed and all(devices.of(each) is not Device.ACCELERATOR for each in forward.values)

    @cached_property
    def _moves(self) -> dict[tuple[Value, Root], list[Call]]:
        found: dict[tuple[Value, Root], list[Call]] = {}
        for call in self._flow.trace.named("to", "cuda", "cpu", "type"):
            if call.receiver is not None:
                found.setdefault((identity(call.receiver), call.context.root), []).append(call)
        return found

    @cached_property
    def _loaded(self) -> set[Value]:
        return {identity(each.receiver) for each in self._flow.trace.named("load_state_dict") if each.receiver}

    @cached_property
    def _given_away(self) -> set[Value]:
        """To code that was not followed, and that may move it."""
        trace = self._flow.trace
        calls = (each for name, named in trace.calls.items() if name not in _LEAVE_IT_THERE for each in named)
        given: list[Value] = []
        for call in (*calls, *trace.applications):
            given += [] if Tag.REPORTS in call.model.tags else call.values
            given += [call.receiver] if call.receiver and (call.skipped or _may_move(call)) else []
        given += [value for call in trace.constructions for value in call.values]
        inside = (one for each in given for one in nearby([each], _contents))
        return {one for each in inside for one in identities(each)}

    def _matches(self, pattern: str) -> bool:
        """In the code that ran."""
        return any(each.document.matches(pattern) for each in self._modules)

    @cached_property
    def _modules(self) -> set[Module]:
        trace = self._flow.trace
        return {each.module for each in trace.roots} | {each[0].module for each in trace.frames.values()}

    @cached_property
    def is_project_without_accelerator(self) -> bool:
        """It trains models of its own, and either names no device at all, or has no code that moves anything."""
        project, index = self._flow.project, self._flow.index
        if project.home.mentions(*_PLACING_LIBRARIES) or project.home.document.matches(r"\.cuda\b"):
            return False
        if any(map(project.files_with, sorted(_PLACING_LIBRARIES))) or not project.files_with("optim"):
            return False
        takes_one = index.files("device", lambda record: any("device" in each.names for each in record.scopes))
        if any(map(project.files_with, sorted(_NAMES_OF_ACCELERATORS))) or any(takes_one):
            speaking = (path for word in ("cuda", "device", "to") for path in project.files_with(word))
            if any(_MAY_PLACE.search(project.text(each)) for each in speaking):
                return False
        return len(project.files_with("torch")) >= _FILES_OF_A_WHOLE_PROJECT


def _may_move(call: Call) -> bool:
    """A parameter's default of "cpu" is there to be changed."""
    if call.method == "type":
        return bool(call.values) and not isinstance(call.values[0], Reference)
    return call.method == "to" and literal(call.argument(0, "device")) != "cpu"


def _on_same_device(value: Value) -> Sequence[Value]:
    if isinstance(value, Container) or value.op in (Op.REST, Op.SNAPSHOT):
        return all_inputs(value)
    is_operation = value.effect is not None and value.op not in ("cpu", "to", "cuda", "type", "type_as", "tensor")
    return value.inputs[:1] if is_operation or value.op in (Op.DATA, Op.INDEX, Op.PART) else ()


def _back_to_its_making(value: Value) -> Sequence[Value]:
    return () if value.call is not None and value.call.name in _HOST_FACTORIES else _on_same_device(value)


def _is_made_on_the_host(value: Value) -> bool:
    call = value.call
    return call is not None and call.name in _HOST_FACTORIES and "device" not in call.keywords and not call.spread


def _contents(value: Value) -> Sequence[Value]:
    return all_inputs(value) if isinstance(value, Container) else ()


def _is_built_in_view(model: Value) -> bool:
    return model.call is not None and model.op in (Op.LIBRARY, Op.INSTANCE)


def _is_plain_torch(model: Value) -> bool:
    """It is built in view, and nothing in it moves it."""
    if isinstance(model, Instance):
        is_plain = model.of.outside_bases == ["torch.nn.Module"] and model.of.vocabulary.isdisjoint(_MOVING)
        return is_plain and model.call is not None
    return _is_built_in_view(model) and model.made_by.startswith(("torch.nn.", "torchvision.models.", "transformers."))
