"""The virtual GPU's tensors: CPU tensors whose storage the tracker counts as being on the device.

It is lenient. Mixing devices, which raises on a real card, works here.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from .. import internals
from ..patching import Function, replace, returning, wrap
from ..protocol import launcher_number
from ..trace import HOST
from ..tracker import Tracker, tensors_in
from .shapes import blank

_MORE_FACTORIES = """bartlett_window blackman_window empty_like full_like hamming_window hann_window kaiser_window
    normal ones_like rand_like randint_like randn_like tril_indices triu_indices zeros_like"""
_FACTORY_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_MAKE_THEIR_OWN_RESULT = {
    torch: "combinations matrix_power vander",
    torch.linalg: "matrix_power",
    torch.nn.functional: "one_hot",
    torch.nn.utils.rnn: "pad_sequence pad_packed_sequence",
}
"""By a factory inside, to which no operand shows the card."""
_LARGE_DRAW = 2**16
_CONVERTERS = ("as_tensor", "asarray")
_TYPES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


class VirtualTensors:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.current_card = launcher_number("LOCAL_RANK", 0)
        self._default_on_device = False
        self._factories = internals.factory_names()
        self._to: Function = torch.Tensor.to

    def install(self) -> None:
        for name in dict.fromkeys([*self._factories, *_MORE_FACTORIES.split()]):
            wrap(torch, name, self._convert if name in _CONVERTERS else self._make)
        for name in ("fftfreq", "rfftfreq"):
            wrap(torch.fft, name, self._make)
        for name in _FACTORY_METHODS.split():
            wrap(torch.Tensor, name, self._make_like)
        for owner, names in _MAKE_THEIR_OWN_RESULT.items():
            for name in names.split():
                wrap(owner, name, self._beside_its_input)
        wrap(torch.Tensor, "to", self._to_anything)
        wrap(torch.Tensor, "type", self._type)
        wrap(torch.Tensor, "type_as", self._type_as)
        replace(
            torch.Tensor,
            cuda=lambda tensor, device=None, non_blocking=False, **kwargs: self.moved(
                tensor, self.current_card if device is None else self.card_named(device) or 0, **kwargs
            ),
            cpu=lambda tensor, **kwargs: self.moved(tensor, HOST, **kwargs),
            device=property(self._device_of),
            is_cuda=property(self.holds),
            is_cpu=property(lambda tensor: tensor.device.type == "cpu"),
            get_device=lambda tensor: self._tracker.card_of(tensor),
            pin_memory=lambda tensor, *args, **kwargs: tensor,
            record_stream=lambda tensor, stream: None,
        )
        internals.allow_on_lazy_weights(torch.Tensor.to)
        replace(torch.cuda, **{f"{name}Tensor": self._tensor_type(name, dtype) for name, dtype in _TYPES.items()})
        wrap(torch, "set_default_tensor_type", self._set_default_type)
        wrap(torch.UntypedStorage, "resize_", self._resize)
        wrap(torch, "load", self._load)
        wrap(torch.jit, "load", self._load)
        wrap(internals.DeviceContext, "__torch_function__", self._in_device_context)

    def holds(self, tensor: torch.Tensor) -> bool:
        return self._tracker.block_of(tensor) is not None

    def card_named(self, device: object) -> int | None:
        """`HOST` for any other device, and None where it names none."""
        if type(device) is int:
            return device
        if not isinstance(device, torch.device | str):
            return None
        kind, _, index = str(device).partition(":")
        return HOST if kind != "cuda" else int(index) if index else self.current_card

    def choose_card(self, device: object) -> None:
        if (card := self.card_named(device)) is not None and card >= 0:
            self.current_card = card

    def card_context(self) -> type:
        """`torch.cuda.device`."""
        tensors = self

        class Context:
            def __init__(self, device: object) -> None:
                self._device = device

            def __enter__(self) -> None:
                self._outer = tensors.current_card
                tensors.choose_card(self._device)

            def __exit__(self, *details: object) -> None:
                tensors.current_card = self._outer

        return Context

    def moved(self, tensor: torch.Tensor, card: int, dtype: torch.dtype | None = None, **options: Any) -> Any:
        tracker, source = self._tracker, self._tracker.card_of(tensor)
        changes_side = card != source
        options = {**options, "copy": options.get("copy", False) or changes_side, "non_blocking": False}
        # A subclass or a function mode sends this call back through `to`, where "cpu" would mean leaving the device.
        device = "cpu" if tensor.is_meta else None
        with tracker.placing(card):
            result = self._to(tensor, device, dtype or tensor.dtype, **options)
        if changes_side and HOST not in (card, source) and result.grad_fn is not None:
            result.grad_fn.register_hook(lambda inward, _: tuple(self.moved(each, source) for each in inward))
        if changes_side and card != HOST and not tracker.context.layer:
            tracker.label([result], "weights" if isinstance(tensor, torch.nn.Parameter) else "inputs")
        return result

    def _device_of(self, tensor: torch.Tensor) -> torch.device:
        card = self._tracker.card_of(tensor)
        return internals.real_device(tensor) if card == HOST else torch.device("cuda", card)

    def _resize(self, original: Function, storage: Any, size: int) -> Any:
        """Blank pages cannot be resized, and need not be."""
        if storage.resizable():
            original(storage, size)
        else:
            storage.nbytes = storage.size = returning(size)
        if internals.key_of(storage) in self._tracker.blocks:
            self._tracker.resize(storage, size)
        return storage

    def _to_anything(self, original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        target = args[0] if args else kwargs.get("device", kwargs.get("other"))
        if isinstance(target, torch.Tensor):
            return self._type_as(original, tensor, target)
        card = self.card_named(target)
        if card is None or not (card != HOST or (self.holds(tensor) and str(target) != "meta")):
            return original(tensor, *args, **kwargs)
        options = {name: kwargs[name] for name in ("copy", "memory_format") if name in kwargs}
        return self.moved(tensor, card, args[1] if len(args) > 1 else kwargs.get("dtype"), **options)

    def _type_as(self, original: Function, tensor: torch.Tensor, other: torch.Tensor) -> Any:
        if other.is_meta:
            return original(tensor, other)
        return self.moved(tensor, self._tracker.card_of(other), other.dtype)

    def _type(self, original: Function, tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None:
            return original(tensor).replace("torch.", "torch.cuda.") if self.holds(tensor) else original(tensor)
        if isinstance(dtype, str) and dtype.startswith("torch.cuda."):
            dtype = getattr(torch.cuda, dtype.rpartition(".")[2])
        if getattr(dtype, "is_cuda", False):
            return self.moved(tensor, self.current_card, dtype.dtype)
        return original(tensor if isinstance(dtype, torch.dtype) else self.moved(tensor, HOST), dtype)

    def _make(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        tracker, card = self._tracker, self.card_named(kwargs.get("device"))
        kwargs.pop("pin_memory", None)
        if tracker.context.is_skimming and card in (None, HOST) and (size := _large_draw(original.__name__, args)):
            tracker.skimmed += size.numel()
            usual = torch.int64 if original.__name__ == "randint" else torch.get_default_dtype()
            with internals.untracked():
                return blank(size, kwargs.get("dtype") or usual)
        if card not in (None, HOST):
            kwargs["device"] = "cpu"
        elif card is None and not original.__name__.endswith(("_like", "normal")) and original.__name__[:3] != "new":
            placed = tracker.context.placement
            card = self.current_card if self._default_on_device else HOST if placed is None else placed
        with tracker.placing(card):
            result = original(*args, **kwargs)
        if card is not None and card != HOST and tracker.is_active and not internals.is_faking():
            tracker.follow(result, card, original.__name__)  # `torch.tensor` fills its result outside the dispatcher
            tracker.label([result] if tracker.role == "other" else [], "inputs")
        return result

    def _beside_its_input(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        first = next(tensors_in([args, kwargs]), None)
        with self._tracker.placing(None if first is None else self._tracker.card_of(first)):
            return original(*args, **kwargs)

    def _make_like(self, original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("device") is None and self.holds(tensor):
            kwargs["device"] = tensor.device
        return self._make(original, tensor, *args, **kwargs)

    def _convert(self, original: Function, data: Any, dtype: Any = None, device: Any = None, **kwargs: Any) -> Any:
        card = self.card_named(device)
        result = original(data, dtype=dtype, device=device if card in (None, HOST) else None, **kwargs)
        return result if card is None or result.is_meta else self.moved(result, card)

    def _tensor_type(self, name: str, dtype: torch.dtype) -> type:
        """`torch.cuda.FloatTensor` and its like."""
        on_host, tensors = getattr(torch, f"{name}Tensor"), self

        class Maker(type):
            def __call__(cls, *args: Any, device: object = None) -> Any:
                return tensors.moved(on_host(*args), tensors.current_card)

            def __instancecheck__(cls, value: object) -> bool:
                return isinstance(value, torch.Tensor) and value.dtype == dtype and tensors.holds(value)

        return Maker(f"{name}Tensor", (), {"dtype": dtype, "is_cuda": True, "__module__": "torch.cuda"})

    def _set_default_type(self, original: Function, kind: Any) -> None:
        name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
        self._default_on_device = ".cuda." in name
        original(name.replace(".cuda.", "."))

    def _in_device_context(
        self, original: Function, context: Any, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if context.device.type != "cuda":
            return original(context, func, types, args, kwargs)
        if func.__name__ not in self._factories or (kwargs or {}).get("device") is not None:
            return func(*args, **(kwargs or {}))
        with self._tracker.placing(card := self.card_named(context.device) or 0):
            result = func(*args, **(kwargs or {}))
        self._tracker.follow(result, card, func.__name__)
        return result

    def _load(self, original: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        loaded = original(f, "cpu" if str(map_location) != "meta" else map_location, *args, **kwargs)
        if (card := self.card_named(map_location)) is not None:
            self._tracker.follow(loaded.state_dict() if isinstance(loaded, torch.nn.Module) else loaded, card, "load")
        return loaded


def _large_draw(factory: str, args: tuple[Any, ...]) -> torch.Size | None:
    if factory not in ("rand", "randn", "randint") or not args or (factory == "randint" and len(args) > 2 and args[0]):
        return None  # zero may lie outside the range
    size = args[-1] if isinstance(args[-1], tuple | list) else () if factory == "randint" else args
    return torch.Size(size) if all(type(each) is int for each in size) and math.prod(size) >= _LARGE_DRAW else None
