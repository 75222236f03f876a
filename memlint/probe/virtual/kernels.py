"""Runs each operation of the virtual GPU, with the results and workspaces that CUDA's kernel would have."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from typing import Any

import torch

from .. import internals
from ..channel import Channel
from ..patching import Function
from ..protocol import LARGEST_REAL_RUN, Request
from ..trace import HOST, Gap
from ..tracker import Tracker
from .autocast import HALVES
from .shapes import ShapesOnly, blank

_MATRIX_PRODUCTS = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot"})
_CUBLAS_WORKSPACE, _CUBLAS_WORKSPACE_FROM_HOPPER = 8_519_680, 32 * 2**20
_MOST_COMPUTED = 2**29
"""Bytes on the card, beyond which `run` too skips the arithmetic. On a CPU it would take hours."""
_MOST_TURNS = 64
"""The arithmetic is also skipped once that many times as much has been allocated in all."""
_ONLY_SHAPES = Gap("The job is large for a CPU, so only its shapes were traced. Its losses mean nothing.", "caveat")


class Kernels:
    def __init__(self, tracker: Tracker, request: Request, channel: Channel) -> None:
        self.tracker, self.capability = tracker, tracker.capability
        self._shapes = ShapesOnly(tracker, request, channel)
        tracker.skips_arithmetic = request.shapes_only
        wants_values = request.estimate or request.needs_values
        self._most_computed = (
            math.inf if not request.write_guard else LARGEST_REAL_RUN if wants_values else _MOST_COMPUTED
        )
        self.stand_ins: dict[str, Function] = {}
        """By name, for a library's operations whose meta kernel does not give their memory."""
        self._channel = channel
        self._workspaces: set[tuple[int, bool]] = set()

    @property
    def computes(self) -> bool:
        return not self.tracker.skips_arithmetic

    def install(self, aten: Any) -> None:
        aten.impl("dropout", _dropout, "AutogradCPU")
        self.tracker.runner = self._run

    def take_and_give_back(self, card: int, sizes: Iterable[int], operation: str) -> None:
        for block in [self.tracker.reserve(card, each, f"{operation} scratch") for each in sizes if each]:
            self.tracker.release(block)

    def use_cublas(self, card: int) -> None:
        """It keeps a workspace for each thread, and backward has a thread of its own."""
        if (key := (card, internals.is_in_backward())) not in self._workspaces:
            self._workspaces.add(key)
            given = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
            default = _CUBLAS_WORKSPACE_FROM_HOPPER if self.capability[0] >= 9 else _CUBLAS_WORKSPACE
            size = sum(int(kibibytes) * 1024 * int(count) for kibibytes, count in given) if given else default
            self.tracker.set_aside(card, size, "cuBLAS workspace")

    def _run(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any], card: int) -> Any:
        name, tracker = internals.name_of(func), self.tracker
        if card != HOST and name == "_amp_foreach_non_finite_check_and_unscale_":
            # A scaler that finds an overflow skips the optimizer's step, which a real run takes sooner or later.
            _unscale(func, args, self.computes)
            return None
        if self.computes and card != HOST and self._is_too_much_to_compute(inputs):
            tracker.skips_arithmetic = True
            self._channel.send(_ONLY_SHAPES)
        if name in self.stand_ins and card != HOST and not self.computes:
            return self.stand_ins[name](*args, **kwargs)
        if name in ("_softmax", "_log_softmax") and args[2]:  # the CPU has no kernel that widens
            args = (args[0].float() if self.computes else blank(args[0].shape, torch.float32), args[1], False)
        elif name.endswith("softmax_backward_data") and args[3] != args[0].dtype:
            narrow, args = args[3], (*args[:3], args[0].dtype)
            return func(*args).to(narrow) if self.computes else blank(args[0].shape, narrow)
        if card != HOST and name in _MATRIX_PRODUCTS and isinstance(args[-1], torch.dtype):  # only CUDA has `out_dtype`
            self.use_cublas(card)
            return self._widened_product(name, args[:-1], args[-1], kwargs)
        try:
            result = (
                func(*args, **kwargs) if self.computes else self._shapes.run(func, args, kwargs, inputs, card != HOST)
            )
        except RuntimeError as error:
            if card == HOST or not re.search("not implemented for '(Half|BFloat16)'", str(error)):
                raise
            result = _in_float32(func, args, kwargs, next(each.dtype for each in inputs if each.dtype in HALVES))
        if card != HOST and name in _MATRIX_PRODUCTS:
            self.use_cublas(card)
        elif card != HOST and name == "_cdist_backward":  # it holds the difference of every pair of rows
            self.take_and_give_back(card, [args[0].nbytes * args[1].shape[-1]], name)
        elif card != HOST and name == "_linalg_eigh" and result[1].numel():  # the vectors, and what `syevd` needs
            self.take_and_give_back(card, [3 * args[0].shape[-1] ** 2 * args[0].element_size()], name)
        return result

    def _is_too_much_to_compute(self, inputs: list[Any]) -> bool:
        tracker, most = self.tracker, self._most_computed
        return _bytes_with(tracker, inputs) > most or tracker.turnover > _MOST_TURNS * most

    def _widened_product(self, name: str, factors: tuple[Any, ...], dtype: torch.dtype, options: dict[str, Any]) -> Any:
        widened = [each.to(dtype) if self.computes else blank(each.shape, dtype) for each in factors]
        product = getattr(getattr(torch.ops.aten, name), "out" if "out" in options else "default")
        if self.computes:
            return product(*widened, **options)
        return self._shapes.run(product, tuple(widened), options, widened, on_device=True)


def _in_float32(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dtype: torch.dtype) -> Any:
    """For an operation that CUDA has in half precision, and the CPU has not."""

    def cast(value: Any, before: torch.dtype, after: torch.dtype) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(cast(each, before, after) for each in value)
        return torch.ops.aten._to_copy(value, dtype=after) if getattr(value, "dtype", None) == before else value

    return cast(func(*cast(args, dtype, torch.float32), **kwargs), torch.float32, dtype)


def _unscale(func: Any, args: tuple[Any, ...], computes: bool) -> None:
    gradients, found_overflow, _ = args
    if computes:
        func(*args)
        for each in gradients:
            each.nan_to_num_(0, 0, 0)
    found_overflow.zero_()


def _bytes_with(tracker: Tracker, inputs: list[torch.Tensor]) -> int:
    """A list that was lengthened may name one tensor thousands of times."""
    return max(
        tracker.allocated, len(inputs) * inputs[0].numel() * inputs[0].element_size() if len(inputs) > 999 else 0
    )


def _dropout(tensor: torch.Tensor, p: float, train: bool) -> torch.Tensor:
    """CUDA saves a mask of booleans, and the CPU one of floats."""
    if not train or p == 0 or not tensor.numel():
        return tensor
    return tensor * 0 if p == 1 else torch.native_dropout(tensor, p, train)[0]
