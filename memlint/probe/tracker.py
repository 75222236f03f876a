"""Follows every storage on a device, from the operation that makes it until it is freed."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import internals, places
from .channel import Channel
from .trace import HOST, Allocated, Freed, Labelled, Layer, Line, Role, Site, Stack, Started

Runner = Callable[[Any, tuple[Any, ...], dict[str, Any], list[torch.Tensor], int], Any]
"""Runs an operation, given its tensors and the card that it runs on."""

_UNINITIALIZED, _MOST_WIPED = frozenset({"empty", "new_empty", "empty_like"}), 2**25


class Block:
    __slots__ = ("card", "layer", "nbytes", "number", "role", "site", "size", "watcher")

    def __init__(self, number: int, card: int, size: int, site: Site, role: Role) -> None:
        self.number, self.card, self.size, self.site, self.role, self.layer = number, card, size, site, role, site.layer
        self.nbytes = size
        """Of its storage, which on the virtual GPU can differ from what a card would hold."""
        self.watcher: object = None


class _Context(threading.local):
    placement: int | None = None
    """The card, or `HOST`, while a call says where its result goes."""
    last_card = HOST
    stream = 0
    layer: Layer | None = None
    purpose: Layer | None = None
    """What a framework allocates for, in place of the layer."""
    depth = 0
    """Of the forward passes and optimizer steps that are under way."""
    is_skimming = False
    """Data is made only to be measured, so large random tensors need no values."""


class Mode(internals.DispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True


internals.keep_dynamo_out(Mode)


class Tracker(Mode):
    def __init__(self, channel: Channel, *, is_virtual: bool, capability: tuple[int, int]) -> None:
        super().__init__()
        self.is_virtual, self.capability = is_virtual, capability
        self.device = "virtual" if is_virtual else "cpu"
        """Natively, the CPU counts as the device until the script picks an accelerator."""
        self.blocks: dict[int, Block] = {}
        self.allocated = self.peak = self.recent_peak = 0
        self.by_card: Counter[int] = Counter()
        self.operations = self.allocations = 0
        self.skimmed = 0
        """Elements that were left without values for that reason."""
        self.turnover = 0
        """All the bytes that were allocated while the arithmetic was done."""
        self.skips_arithmetic = False
        self.role: Role = "other"
        self.context = _Context()
        self.layer_names: weakref.WeakKeyDictionary[torch.nn.Module, Layer] = weakref.WeakKeyDictionary()
        """For what a module allocates as it runs, where an adapter knows better than the module's own name."""
        self.writers: dict[int, Stack] | None = None
        """While a step is watched: the stack that last wrote each storage."""
        self.runner: Runner | None = None
        self.before_allocating: Callable[[int, int], None] | None = None
        self.on_operation: Callable[[], None] | None = None
        self.on_result: Callable[[str, tuple[Any, ...], Any], None] = lambda operation, args, result: None
        self.on_out_of_memory: Callable[[], None] = lambda: None
        self.is_active = True
        self.is_meant_to_compile = False
        self.computes_values = True
        self._channel = channel
        self._numbers = itertools.count(1)
        self._sites: dict[tuple[Line | None, Layer | None, str], Site] = {}
        self._origins: dict[int, tuple[Line | None, Layer | None]] = {}

    def announce(self) -> None:
        self._channel.send(Started(self.device, self.capability))
        for site in self._sites.values():
            self._channel.note(site)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.is_active or internals.is_faking():
            return func(*args, **kwargs)
        if self.is_virtual and internals.name_of(func) == internals.SEEDS_A_SHARD:
            return self.__torch_dispatch__(args[2], types, args[3:], kwargs)
        if types and any(map(internals.is_wrapper, types)):
            return NotImplemented  # it comes back with the tensors inside
        if internals.arrives_undecomposed(func):
            internals.enter_in_this_thread(self)
            try:
                return internals.decomposed(func, *args, **kwargs)
            finally:
                internals.leave_in_this_thread()
        self.operations += 1
        if self.on_operation is not None:
            self.on_operation()
        inputs = list(tensors_in([*args, *kwargs.values()]))
        keys = [internals.key_of(storage) for storage in map(internals.storage_of, inputs) if storage is not None]
        card = self._card_for(keys) if self.is_virtual else HOST
        try:
            is_plain = self.runner is None or internals.is_higher_order(func)
            result = func(*args, **kwargs) if is_plain else self.runner(func, args, kwargs, inputs, card)  # type: ignore[misc]
        except RuntimeError as error:
            if not self.is_virtual and "out of memory" in str(error):
                self.on_out_of_memory()
            raise
        name = internals.name_of(func)
        if self.is_virtual and name in _UNINITIALIZED:
            _wipe(result)
        if result is not None:
            placed = result[0] if name == "_pack_padded_sequence" else result  # its batch sizes stay on the host
            self.follow(placed, card, name, keys, is_view=getattr(func, "is_view", False))
            self.on_result(name, args, result)
        return result

    def follow(
        self, result: object, card: int, operation: str, input_keys: Iterable[int] = (), *, is_view: bool = False
    ) -> None:
        """Counts the storages in an operation's result that are new."""
        for tensor in (part for each in tensors_in([result]) for part in internals.dense_parts(each)):
            if (storage := internals.storage_of(tensor)) is None:
                continue
            key = internals.key_of(storage)
            if self.writers is not None and not is_view:
                self.writers[key] = places.user_stack()
            if (block := self.blocks.get(key)) is not None:
                if block.nbytes != storage.nbytes():
                    self.resize(storage, storage.nbytes())
            elif not self.is_virtual:
                if (native := self._native_card(tensor)) is not None:
                    self._allocate(storage, native, storage.nbytes(), operation)
            elif card != HOST and key not in input_keys and not tensor.is_meta:
                # On the CPU, the scalar of some losses owns the unreduced buffer.
                self._allocate(storage, card, storage.nbytes() if tensor.dim() else tensor.element_size(), operation)

    def block_of(self, tensor: torch.Tensor) -> Block | None:
        storage = internals.storage_of(tensor)
        return None if storage is None else self.blocks.get(internals.key_of(storage))

    def card_of(self, tensor: torch.Tensor) -> int:
        block = self.block_of(tensor)
        return HOST if block is None else block.card

    def origin_of(self, node: Any) -> tuple[Line | None, Layer | None]:
        """Of the operation that made this graph node."""
        return self._origins.get(internals.number_of(node), (None, None))

    def resize(self, storage: Any, size: int) -> None:
        block = self.blocks[internals.key_of(storage)]
        self._free(internals.key_of(storage))
        self._allocate(storage, block.card, size, block.site.operation, block.role)

    def label(self, tensors: Iterable[torch.Tensor | None], role: Role, layer: Layer | None = None) -> None:
        for block in (self.block_of(each) for each in tensors if each is not None):
            if block is not None and (block.role, block.layer) != (labels := (role, layer or block.layer)):
                block.role, block.layer = labels
                self._channel.note(Labelled(block.number, *labels))

    def reserve(self, card: int, size: int, operation: str, role: Role | None = None) -> Block:
        """Memory that a CUDA kernel takes from the allocator, and that no tensor shows."""
        if self.before_allocating is not None:
            self.before_allocating(card, size)
        block = Block(next(self._numbers), card, size, self._site(operation), role or self.role)
        self.allocations += 1
        self.turnover += size * (not self.skips_arithmetic)
        self.allocated += size
        self.by_card[card] += size
        if self.allocated > self.recent_peak:
            self.recent_peak, self.peak = self.allocated, max(self.peak, self.allocated)
        self._channel.note(Allocated(block.number, card, size, block.site.number, block.role, self.context.stream))
        return block

    def set_aside(self, card: int, size: int, purpose: str) -> None:
        """Memory that a library keeps for good. It is no tensor's, so only the trace hears of it."""
        site = self._sites[None, None, f"{purpose} {len(self._sites)}"] = Site(len(self._sites), None, None, purpose)
        self._channel.note(site)
        self._channel.note(Allocated(next(self._numbers), card, size, site.number, "other"))

    def release(self, block: Block) -> None:
        self.allocated -= block.size
        self.by_card[block.card] -= block.size
        self._channel.note(Freed(block.number))

    @contextmanager
    def placing(self, card: int | None) -> Iterator[None]:
        context = self.context
        outer, context.placement = context.placement, card
        try:
            yield
        finally:
            context.placement = outer

    @contextmanager
    def attributing(self, purpose: Layer | None, role: Role | None = None) -> Iterator[None]:
        outer = self.context.purpose, self.role
        self.context.purpose, self.role = purpose, role or self.role
        try:
            yield
        finally:
            self.context.purpose, self.role = outer

    @contextmanager
    def skimming(self) -> Iterator[None]:
        outer, self.context.is_skimming = self.context.is_skimming, True
        try:
            yield
        finally:
            self.context.is_skimming = outer

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_active, self.is_active = self.is_active, False
        try:
            yield
        finally:
            self.is_active = was_active

    def _card_for(self, keys: list[int]) -> int:
        context = self.context
        if context.placement is not None:
            return context.placement
        if not keys:  # a backward formula makes its scratch tensors beside its operands
            return context.last_card if internals.is_in_backward() else HOST
        context.last_card = next((block.card for block in map(self.blocks.get, keys) if block is not None), HOST)
        return context.last_card

    def _native_card(self, tensor: torch.Tensor) -> int | None:
        device = tensor.device
        if device.type != self.device and self.device == "cpu" and device.type != "meta":
            # The script has picked an accelerator, so what lies on the CPU is host memory after all.
            for key in list(self.blocks):
                self._free(key)
            self.device, self.peak, self.recent_peak = device.type, 0, 0
            self._channel.send(Started(self.device, self.capability))
        return None if device.type != self.device else HOST if self.device == "cpu" else device.index or 0

    def _allocate(self, storage: Any, card: int, size: int, operation: str, role: Role | None = None) -> None:
        key = internals.key_of(storage)
        block = self.blocks[key] = self.reserve(card, size, operation, role)
        block.nbytes, block.watcher = storage.nbytes(), weakref.ref(storage, lambda _: self._free(key))

    def _site(self, operation: str) -> Site:
        """What a backward formula allocates is put down to the line and the layer of its forward."""
        running = internals.running_node_number()
        is_recomputing = running is not None and self.context.layer is not None and torch.is_grad_enabled()
        if running is None or is_recomputing or (origin := self._origins.get(running)) is None:
            origin = places.user_line(), self.context.layer
            if running is None:
                self._origins.setdefault(internals.newest_node_number(), origin)
        if (site := self._sites.get(key := (origin[0], self.context.purpose or origin[1], operation))) is None:
            site = self._sites[key] = Site(len(self._sites), *key)
            self._channel.note(site)
        return site

    def _free(self, key: int) -> None:
        if (block := self.blocks.pop(key, None)) is not None:
            block.watcher = None
            self.release(block)


def _wipe(tensor: torch.Tensor) -> None:
    """A script reads the rows that skipped steps would have written. Larger and blank ones lie on fresh pages."""
    storage = internals.storage_of(tensor)
    if storage is not None and storage.resizable() and storage.nbytes() <= _MOST_WIPED:
        torch.ops.aten.zero_(tensor)


def tensors_in(values: Iterable[object]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)
        elif isinstance(value, dict):
            yield from tensors_in(value.values())
