"""Walks the user's variables, and weighs the tensors and graphs that each one keeps alive."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from . import internals, places
from .tracker import Tracker

_ATOMS = (
    str,
    bytes,
    int,
    float,
    complex,
    type(None),
    ModuleType,
    FrameType,
    torch.optim.Optimizer,
    torch.nn.Parameter,
    internals.LoaderIterator,
)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_DEEPEST = 12
_MOST_NAMED_KEYS = 24
_LONG = 1000
"""What a collection of this length held when it was first seen is data, and is not walked."""
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {*internals.MODULE_TABLES, *internals.MODULE_HOOKS}


class Holding:
    """What one variable, attribute or named entry keeps alive."""

    def __init__(self, tracker: Tracker) -> None:
        self.device_bytes = self.host_bytes = 0
        self.nodes: set[Any] = set()
        self.storages: set[int] = set()
        self.own_storages: list[int] = []
        """Of the tensors that it holds itself, not through a graph."""
        self.collections: list[Any] = []
        self.is_tuple = False
        self._tracker = tracker

    def add_tensor(self, tensor: torch.Tensor) -> None:
        if (key := self._add_storage(tensor)) is not None:
            self.own_storages.append(key)
        if tensor.requires_grad:
            self._add_graph(tensor)

    def _add_storage(self, tensor: torch.Tensor) -> int | None:
        storage = internals.storage_of(tensor)
        if storage is None or isinstance(tensor, torch.nn.Parameter):
            return None
        key = internals.key_of(storage)
        if key not in self.storages:
            self.storages.add(key)
            if (block := self._tracker.blocks.get(key)) is None:
                self.host_bytes += storage.nbytes()
            elif block.part != "weights":
                self.device_bytes += block.size
        return key

    def _add_graph(self, tensor: torch.Tensor) -> None:
        if tensor.is_leaf and tensor.grad is not None:
            self._add_storage(tensor.grad)
        pending: list[Any] = [tensor.grad_fn]
        while pending:
            node = pending.pop()
            if node is None or node in self.nodes:
                continue
            leaf = getattr(node, "variable", None)
            if isinstance(leaf, torch.nn.Parameter):
                continue
            self.nodes.add(node)
            kept = (
                [leaf, leaf.grad]
                if isinstance(leaf, torch.Tensor)
                else [*internals.saved_tensors(node), *getattr(node, "__dict__", {}).values()]
            )
            for each in kept:
                if isinstance(each, torch.Tensor):
                    self._add_storage(each)
            pending += [parent for parent, _ in node.next_functions]


class Walker:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._first_lengths: dict[int, int] = {}

    def holdings(self, frames: list[FrameType] | None = None) -> dict[str, Holding]:
        """By name, such as `train:meters.loss.sum`."""
        found: dict[str, Holding] = {}
        seen: set[int] = set()
        # Breadth first, so that each object goes by its shortest name.
        pending = deque((name, value, 0, False) for name, value in _roots(frames or list(places.frames())[::-1]))
        with internals.untracked():
            while pending:
                name, value, depth, is_inside = pending.popleft()
                # A weak proxy keeps nothing alive, and a dead one raises in `isinstance`.
                if type(value) in weakref.ProxyTypes or isinstance(value, _ATOMS) or depth > _DEEPEST:
                    continue
                if isinstance(value, torch.Tensor):
                    self._holding(found, name).add_tensor(value)
                elif id(value) not in seen:
                    seen.add(id(value))
                    if type(value).__name__ == "ndarray":
                        self._holding(found, name).host_bytes += value.nbytes
                    elif issubclass(type(value), list | set | deque | dict) and _base_of(value).__len__(value):
                        self._holding(found, name).collections.append(value)
                    elif isinstance(value, tuple) and not depth:
                        self._holding(found, name).is_tuple = True
                    for step, part in self._parts(value):
                        pending.append(
                            (
                                name if is_inside or step is None else name + step,
                                part,
                                depth + 1,
                                is_inside or step is None,
                            )
                        )
        return found

    def _holding(self, found: dict[str, Holding], name: str) -> Holding:
        if name not in found:
            found[name] = Holding(self._tracker)
        return found[name]

    def _parts(self, value: Any) -> Iterable[tuple[str | None, Any]]:
        """Each with the text that extends the name, or None for one item among many."""
        if issubclass(type(value), dict):
            entries = dict.items(value)
            if len(entries) <= _MOST_NAMED_KEYS and all(
                isinstance(key, str) and not any(map(str.isdigit, key)) for key, _ in entries
            ):
                return [(f"[{key!r}]", each) for key, each in entries]
            return [(None, each) for each in self._recent(value, dict.values(value))]
        if issubclass(type(value), _COLLECTIONS):
            return [(None, each) for each in self._recent(value, _base_of(value).__iter__(value))]
        if isinstance(value, FunctionType):
            return _captured_by(value) if places.is_users(value.__code__.co_filename) else ()
        if isinstance(value, MethodType):
            return [("", value.__self__)]
        if isinstance(value, functools.partial):
            return [("", value.func), (".args", value.args), (".keywords", value.keywords)]
        return _attributes(value)

    def _recent(self, collection: Any, items: Iterable[Any]) -> list[Any]:
        length = _base_of(collection).__len__(collection)
        first_length = self._first_lengths.setdefault(id(collection), length) if length >= _LONG else 0
        return list(islice(items, first_length, None)) if length > first_length else []


def _base_of(collection: Any) -> Any:
    """A subclass's own methods are not called: those of transformers' `MODEL_MAPPING` import every model."""
    return next(each for each in (dict, *_COLLECTIONS) if issubclass(type(collection), each))


def _roots(frames: list[FrameType]) -> Iterator[tuple[str, Any]]:
    """Outermost frames first: what they hold lives longest."""
    stack = [each for each in frames if places.is_users(each.f_code.co_filename)]
    for namespace in {id(each.f_globals): each.f_globals for each in stack}.values():
        yield from _globals(namespace, "")
    for frame in stack:
        if frame.f_code.co_name != "<module>":
            yield from ((f"{frame.f_code.co_name}:{name}", value) for name, value in _variables(frame))
    for frame in frames:
        if frame.f_globals.get("__name__", "").partition(".")[0] in places.FRAMEWORKS:
            yield from _users_objects_in(frame)
    for module in places.user_modules():
        yield from _globals(vars(module), f"{module.__name__}.")


def _variables(frame: FrameType) -> list[tuple[str, Any]]:
    variables = frame.f_locals
    found = list(variables.items())
    if isinstance(variables, dict) and frame.f_trace is None and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        variables.clear()  # before Python 3.13 this is a snapshot, which would keep the last batch alive
    return found


def _users_objects_in(frame: FrameType) -> Iterator[tuple[str, Any]]:
    """A framework may be the only one to hold the user's model or callbacks, as in `Trainer().fit(Model())`."""
    values = [value for _, value in _variables(frame)]
    values += [
        each
        for value in values
        if isinstance(held := getattr(value, "__dict__", {}).get("callbacks"), list)
        for each in held
    ]
    return ((f":{type(each).__name__}", each) for each in values if places.is_users_module(type(each).__module__))


def _globals(namespace: dict[str, Any], prefix: str) -> list[tuple[str, Any]]:
    return [(f":{prefix}{name}", value) for name, value in list(namespace.items()) if not name.startswith("__")]


def _captured_by(function: FunctionType) -> Iterator[tuple[str | None, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f".{name}", cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    yield ".defaults", function.__defaults__


def _attributes(value: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(value, type) and not places.is_users_module(value.__module__):
        return
    try:
        attributes = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        slots = getattr(type(value), "__slots__", ())
        attributes = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    is_module = isinstance(value, torch.nn.Module)
    for name, each in attributes.items():
        if is_module and name in internals.MODULE_TABLES:
            yield from ((f".{key}", entry) for key, entry in each.items())
        elif is_module and name in internals.MODULE_HOOKS:
            yield from ((".<hook>", hook) for hook in each.values())
        elif not (is_module and name in _BOOKKEEPING):
            yield f".{name}", each
