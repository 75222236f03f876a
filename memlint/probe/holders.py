"""Weighs the tensors and graphs that each of the user's variables keeps alive."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Iterable
from typing import Any

import torch

from . import internals
from .keepers import Kept, keeper_of
from .reach import Reached, base_of, reach, root
from .tracker import Tracker


class Holding:
    """What one variable, attribute or named entry keeps alive."""

    def __init__(self, tracker: Tracker, counted: set[int] | None = None) -> None:
        """Storages in `counted` belong to another holding."""
        self.device_bytes = self.host_bytes = self.tensors = 0
        self.nodes: set[Any] = set()
        self.storages: set[int] = set() if counted is None else counted
        self.own_storages: list[int] = []
        """Of the tensors that it holds itself, not through a graph."""
        self.latest_graph: Any = None
        self.collections: list[Any] = []
        self.slots: list[tuple[Any, Any]] = []
        """The owner and key of each part of its name, or of an optimizer's lists of weights."""
        self.kept: Kept | None = None
        self._arrays: set[int] = set()
        self._tracker = tracker

    @classmethod
    def of(cls, value: object, tracker: Tracker) -> Holding:
        holding = cls(tracker)
        with internals.untracked():
            for each in reach([root("", value)]):
                holding.add(each)
        return holding

    def add(self, reached: Reached) -> None:
        value = reached.value
        self.kept = self.kept or keeper_of(value)
        if isinstance(value, torch.Tensor):
            self._add_tensor(value)
        elif type(value).__name__ == "ndarray":
            owner = value.base if type(value.base) is type(value) else value  # a view keeps the whole array
            if id(owner) not in self._arrays:
                self._arrays.add(id(owner))
                self.host_bytes += owner.nbytes
                self.tensors += 1
        elif type(value) in (bytes, bytearray, str):
            self.host_bytes += len(value)
        elif type(value).__module__.startswith("PIL.") and getattr(value, "_im", None) is not None:
            self.host_bytes += value.width * value.height * len(value.getbands())
        elif type(value) is io.BytesIO and not value.closed:
            self.host_bytes += value.getbuffer().nbytes
        elif issubclass(type(value), list | set | deque | dict) and base_of(value).__len__(value):
            self.collections.append(value)

    def _add_tensor(self, tensor: torch.Tensor) -> None:
        if (key := self._add_storage(tensor)) is not None:
            self.own_storages.append(key)
        if tensor.requires_grad:
            if tensor.is_leaf and tensor.grad is not None:
                self._add_storage(tensor.grad)
            self.latest_graph = tensor.grad_fn or self.latest_graph
            self._add_graph(tensor.grad_fn)

    def _add_storage(self, tensor: torch.Tensor, *, is_saved: bool = False) -> int | None:
        if (storage := internals.storage_of(tensor)) is None:
            return None
        key = internals.key_of(storage)
        block = self._tracker.blocks.get(key)
        is_weight = isinstance(tensor, torch.nn.Parameter) or (block is not None and block.role == "weights")
        if key not in self.storages and not (is_saved and is_weight):
            self.storages.add(key)
            self.tensors += 1
            if block is None:
                self.host_bytes += storage.nbytes()
            else:
                self.device_bytes += block.size
        return key

    def _add_graph(self, last: Any) -> None:
        pending: list[Any] = [last]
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
                    self._add_storage(each, is_saved=True)
            pending += [parent for parent, _ in node.next_functions]


def holdings(
    tracker: Tracker, roots: Iterable[Reached] | None = None, *, counts_once: bool = False
) -> dict[str, Holding]:
    """By name. A model or an optimizer is one holding, with all its weights or state."""
    found: dict[str, Holding] = {}
    wholes: dict[int, str] = {}
    counted: set[int] | None = set() if counts_once else None
    optimizers: set[int] = set()
    borrowed: list[tuple[str, Reached]] = []
    paths: dict[int, list[tuple[Any, Any]]] = {}

    def add(name: str, reached: Reached) -> None:
        if name not in found:
            found[name] = Holding(tracker, counted)
            found[name].slots = paths[id(reached.value)] = _slots_of(reached, paths.get(id(reached.owner), []))
        found[name].add(reached)

    with internals.untracked():
        for each in reach(roots):
            whole = wholes.get(id(each.owner), each.name)
            if isinstance(each.value, torch.optim.Optimizer) or id(each.owner) in optimizers:
                optimizers.add(id(each.value))
                wholes[id(each.value)] = whole
                borrowed.append((whole, each))
                continue
            if isinstance(each.value, torch.nn.Module):
                wholes[id(each.value)] = whole
            is_weight = isinstance(each.value, torch.nn.Parameter)
            if is_weight and counts_once and id(each.owner) not in wholes:
                borrowed.append((each.name, each))
                continue
            add(whole if is_weight else each.name, each)
        for name, each in borrowed:  # last, so that weights count as their model's while there is one
            add(name, each)
    return found


def _slots_of(reached: Reached, of_its_owner: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    if issubclass(type(reached.value), torch.optim.Optimizer):
        return [(group, "params") for group in getattr(reached.value, "param_groups", ())]
    return [*of_its_owner, (reached.owner, reached.key)]
