"""Follows every storage on the device, from the operation that makes it until it is freed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import internals, places

Runner = Callable[[Any, tuple[Any, ...], dict[str, Any], list[torch.Tensor], bool], Any]
Layer = tuple[str | None, str]
"""A module's name within its model, if it has one, and its class."""
_MATRIX_PRODUCTS = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv"})


class Block:
    __slots__ = ("layer", "line", "number", "part", "size", "watcher")

    def __init__(self, number: int, size: int, part: str, layer: Layer | None, line: places.Line | None) -> None:
        self.number, self.size, self.part, self.layer, self.line = number, size, part, layer, line
        self.watcher: object = None


class _Mode(internals.DispatchMode):  # type: ignore[misc]
    pass


internals.keep_dynamo_out(_Mode)


class Tracker(_Mode):
    def __init__(self, device: str, *, limit: int | None, keeps_history: bool) -> None:
        """`device` is `virtual`, `cuda`, or `native` for whichever the script picks."""
        super().__init__()
        self.is_virtual = device == "virtual"
        self.device = "cpu" if device == "native" else device
        self.blocks: dict[int, Block] = {}
        self.allocated = self.peak = 0
        self.limit = limit
        self.history: list[int] | None = [] if keeps_history else None
        """Block numbers: positive when allocated, negative when freed."""
        self.all_blocks: list[Block] = []
        self.workspaces: dict[bool, int] = {}
        """Where in the history cuBLAS is first used, outside backward and in it."""
        self.names: set[str] = set()
        self.part = "other"
        self.layer: Layer | None = None
        self.placement: bool | None = None
        """Set while a call says where its result goes."""
        self.writers: dict[int, tuple[places.Line, ...]] | None = None
        """While a step is watched: the stack that last wrote each storage."""
        self.runner: Runner | None = None
        self.is_active = True
        self._was_on_device = False
        self.allocations = 0
        self._origins: dict[int, tuple[Layer | None, places.Line | None]] = {}

    def __torch_dispatch__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.is_active:
            return func(*args, **kwargs)
        inputs = list(tensors_in([*args, *kwargs.values()]))
        keys = [internals.key_of(storage) for storage in map(internals.storage_of, inputs) if storage is not None]
        on_device = self._goes_to_device(inputs, keys) if self.is_virtual else False
        result = self.runner(func, args, kwargs, inputs, on_device) if self.runner else func(*args, **kwargs)
        for tensor in (result,) if isinstance(result, torch.Tensor) else tensors_in([result]):
            if (storage := internals.storage_of(tensor)) is not None:
                self._see(tensor, storage, keys, on_device, func)
        if self.history is not None and on_device:
            self.names.add(name := func.overloadpacket.__name__)
            if name in _MATRIX_PRODUCTS:
                self.workspaces.setdefault(internals.is_in_backward(), len(self.history))
        return result

    def block_of(self, tensor: torch.Tensor) -> Block | None:
        storage = internals.storage_of(tensor)
        return None if storage is None else self.blocks.get(internals.key_of(storage))

    def adopt(self, tensor: torch.Tensor) -> None:
        """Count a tensor on the device that no tracked operation made."""
        storage = internals.storage_of(tensor)
        if storage is not None and internals.key_of(storage) not in self.blocks:
            self._allocate(storage, storage.nbytes())

    def label(self, tensors: Iterable[torch.Tensor | None], part: str, layer: Layer | None = None) -> None:
        for tensor in tensors:
            if tensor is not None and (block := self.block_of(tensor)) is not None:
                block.part, block.layer = part, block.layer if layer is None else layer

    @contextmanager
    def placing(self, on_device: bool | None) -> Iterator[None]:
        outer, self.placement = self.placement, on_device
        try:
            yield
        finally:
            self.placement = outer

    def _goes_to_device(self, inputs: list[torch.Tensor], keys: list[int]) -> bool:
        if self.placement is not None:
            return self.placement
        if not inputs:  # a backward formula makes its scratch tensors beside its operands
            return self._was_on_device and internals.is_in_backward()
        self._was_on_device = not self.blocks.keys().isdisjoint(keys)
        return self._was_on_device

    def _see(self, tensor: torch.Tensor, storage: Any, input_keys: list[int], on_device: bool, func: Any) -> None:
        key = internals.key_of(storage)
        if self.writers is not None and not func.is_view:
            self.writers[key] = places.user_stack()
        block = self.blocks.get(key)
        if block is not None:
            if tensor.dim() and block.size != storage.nbytes():  # resized in place
                self._free(key)
                self._allocate(storage, storage.nbytes())
        elif on_device and key not in input_keys:
            # On the CPU, the scalar of some losses owns the unreduced buffer.
            self._allocate(storage, storage.nbytes() if tensor.dim() else tensor.element_size())
        elif not self.is_virtual and self._is_native_device(tensor):
            self._allocate(storage, storage.nbytes())

    def _is_native_device(self, tensor: torch.Tensor) -> bool:
        kind = tensor.device.type
        if kind != self.device and self.device == "cpu" and kind != "meta":
            # The script has picked an accelerator, so what lies on the CPU is host memory after all.
            self.device, self.allocated, self.peak = kind, 0, 0
            self.blocks.clear()
        return bool(kind == self.device)

    def _allocate(self, storage: Any, size: int) -> None:
        if self.limit is not None and self.allocated + size > self.limit:
            raise self._out_of_memory(size)
        self.allocations += 1
        key = internals.key_of(storage)
        block = self.blocks[key] = Block(self.allocations, size, self.part, *self._origin())
        block.watcher = weakref.ref(storage, lambda _: self._free(key))
        self.allocated += size
        self.peak = max(self.peak, self.allocated)
        if self.history is not None:
            self.history.append(block.number)
            self.all_blocks.append(block)

    def _origin(self) -> tuple[Layer | None, places.Line | None]:
        """What a backward formula allocates is put down to the layer and the line of its forward."""
        here = self.layer, places.user_line()
        if self.history is not None:
            if (running := internals.running_node_number()) is not None:
                return self._origins.get(running, here)
            self._origins.setdefault(internals.newest_node_number(), here)
        return here

    def _free(self, key: int) -> None:
        if (block := self.blocks.pop(key, None)) is not None:
            self.allocated -= block.size
            block.watcher = None
            if self.history is not None:
                self.history.append(-block.number)

    def _out_of_memory(self, size: int) -> Exception:
        asked, total, held = (f"{each / 2**20:.2f} MiB" for each in (size, self.limit or 0, self.allocated))
        message = (
            f"CUDA out of memory. Tried to allocate {asked}. The virtual GPU has room for {total}, of which "
            f"{held} is allocated."
        )
        return torch.cuda.OutOfMemoryError(message)


def tensors_in(values: Iterable[object]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)
        elif isinstance(value, dict):
            yield from tensors_in(value.values())
