"""The virtual GPU's tensors: CPU tensors whose storage the tracker counts as being on the device.

It is lenient. Mixing devices, which raises on a real card, works here.
"""

from __future__ import annotations

from typing import Any

import torch

from . import internals
from .patching import Function, replace, wrap
from .protocol import launcher_number
from .tracker import Tracker, tensors_in

_MORE_FACTORIES = """bartlett_window blackman_window empty_like full_like hamming_window hann_window kaiser_window
    normal ones_like rand_like randint_like randn_like zeros_like"""
_FACTORY_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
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


def is_cuda(device: object) -> bool | None:
    """None where it names no device."""
    if isinstance(device, torch.device):
        return device.type == "cuda"
    if isinstance(device, str):
        return device.startswith("cuda")
    return True if type(device) is int else None


class VirtualTensors:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.device = torch.device("cuda", launcher_number("LOCAL_RANK", 0))
        self._default_on_device = False
        self._factories = internals.factory_names()
        self._to: Function = torch.Tensor.to

    def install(self) -> None:
        for name in dict.fromkeys([*self._factories, *_MORE_FACTORIES.split()]):
            wrap(torch, name, self._convert if name in _CONVERTERS else self._make)
        for name in _FACTORY_METHODS.split():
            wrap(torch.Tensor, name, self._make_like)
        wrap(torch.Tensor, "to", self._to_anything)
        wrap(torch.Tensor, "type", self._type)
        wrap(torch.Tensor, "type_as", self._type_as)
        replace(
            torch.Tensor,
            cuda=lambda tensor, device=None, non_blocking=False, **kwargs: self.moved(tensor, True, **kwargs),
            cpu=lambda tensor, **kwargs: self.moved(tensor, False, **kwargs),
            device=property(lambda tensor: self.device if self.holds(tensor) else internals.real_device(tensor)),
            is_cuda=property(self.holds),
            is_cpu=property(lambda tensor: tensor.device.type == "cpu"),
            get_device=lambda tensor: self.device.index if self.holds(tensor) else -1,
            pin_memory=lambda tensor, *args, **kwargs: tensor,
            record_stream=lambda tensor, stream: None,
        )
        internals.allow_on_lazy_weights(torch.Tensor.to)
        replace(torch.cuda, **{f"{name}Tensor": self._tensor_type(name, dtype) for name, dtype in _TYPES.items()})
        wrap(torch, "set_default_tensor_type", self._set_default_type)
        wrap(torch, "load", self._load)
        wrap(torch.jit, "load", self._load)
        wrap(internals.DeviceContext, "__torch_function__", self._in_device_context)

    def holds(self, tensor: torch.Tensor) -> bool:
        return self._tracker.block_of(tensor) is not None

    def moved(self, tensor: torch.Tensor, on_device: bool, dtype: torch.dtype | None = None, **options: Any) -> Any:
        tracker, changes_side = self._tracker, on_device != self.holds(tensor)
        options = {**options, "copy": options.get("copy", False) or changes_side, "non_blocking": False}
        # A subclass or a function mode sends this call back through `to`, where "cpu" would mean leaving the device.
        device = "cpu" if tensor.is_meta else None
        with tracker.placing(on_device):
            result = self._to(tensor, device, dtype or tensor.dtype, **options)
        if changes_side and on_device and not tracker.layer:
            tracker.label([result], "weights" if isinstance(tensor, torch.nn.Parameter) else "inputs")
        return result

    def _to_anything(self, original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        target = args[0] if args else kwargs.get("device", kwargs.get("other"))
        if isinstance(target, torch.Tensor):
            return self._type_as(original, tensor, target)
        on_device = is_cuda(target)
        if on_device is None or not (on_device or (self.holds(tensor) and str(target) != "meta")):
            return original(tensor, *args, **kwargs)
        options = {name: kwargs[name] for name in ("copy", "memory_format") if name in kwargs}
        return self.moved(tensor, on_device, args[1] if len(args) > 1 else kwargs.get("dtype"), **options)

    def _type_as(self, original: Function, tensor: torch.Tensor, other: torch.Tensor) -> Any:
        return original(tensor, other) if other.is_meta else self.moved(tensor, self.holds(other), other.dtype)

    def _type(self, original: Function, tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None:
            return original(tensor).replace("torch.", "torch.cuda.") if self.holds(tensor) else original(tensor)
        if isinstance(dtype, str) and dtype.startswith("torch.cuda."):
            dtype = getattr(torch.cuda, dtype.rpartition(".")[2])
        if getattr(dtype, "is_cuda", False):
            return self.moved(tensor, True, dtype.dtype)
        return original(tensor if isinstance(dtype, torch.dtype) else self.moved(tensor, False), dtype)

    def _make(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        on_device = is_cuda(kwargs.get("device"))
        kwargs.pop("pin_memory", None)
        if on_device:
            kwargs["device"] = "cpu"
        elif (
            on_device is None
            and not original.__name__.endswith(("_like", "normal"))
            and not original.__name__.startswith("new")
        ):
            on_device = self._default_on_device or self._tracker.placement or False
        with self._tracker.placing(on_device):
            result = original(*args, **kwargs)
        if on_device and not result.is_meta:
            self._tracker.adopt(result)  # `torch.tensor` fills its result outside the dispatcher
            self._tracker.label([result] if self._tracker.part == "other" else [], "inputs")
        return result

    def _make_like(self, original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("device") is None and self.holds(tensor):
            kwargs["device"] = self.device
        return self._make(original, tensor, *args, **kwargs)

    def _convert(self, original: Function, data: Any, dtype: Any = None, device: Any = None, **kwargs: Any) -> Any:
        on_device = is_cuda(device)
        result = original(data, dtype=dtype, device=None if on_device else device, **kwargs)
        return result if on_device is None or result.is_meta else self.moved(result, on_device)

    def _tensor_type(self, name: str, dtype: torch.dtype) -> type:
        """`torch.cuda.FloatTensor` and its like."""
        on_host, tensors = getattr(torch, f"{name}Tensor"), self

        class Maker(type):
            def __call__(cls, *args: Any, device: object = None) -> Any:
                return tensors.moved(on_host(*args), True)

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
        result = func(*args, **(kwargs or {}))
        if func.__name__ in self._factories and (kwargs or {}).get("device") is None:
            self._tracker.adopt(result)
        return result

    def _load(self, original: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        loaded = original(f, "cpu" if str(map_location) != "meta" else map_location, *args, **kwargs)
        if is_cuda(map_location):
            for tensor in tensors_in([loaded.state_dict() if isinstance(loaded, torch.nn.Module) else loaded]):
                self._tracker.adopt(tensor)
        return loaded
