"""Skips the arithmetic of large operations on the device. Their results are pages that nothing ever touches."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch

from .. import internals, places
from ..channel import Channel
from ..protocol import LARGEST_REAL_RUN, Request
from ..trace import NeededValues
from ..tracker import Tracker, tensors_in
from . import selections

_LARGE = 2**13
"""Elements. Smaller tensors are computed, so that losses, counters and masks keep their meaning."""
_LARGE_WHOLE_NUMBERS = 2**25
"""Tokens, indices and masks decide shapes more often, so more of them are computed."""
_MOST_AT_ONCE, _MOST_IN_ALL, _MOST_OPERANDS = 2**24, 2**27, 100
"""For what is computed while the script sets up."""
_MOST_OF_DATA, _MOST_OF_DATA_IN_A_LARGE_JOB = 2**26, 2**20
_PRODUCTS = ("mm", "bmm", "addmm", "conv", "linalg", "_linalg")
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_INITIALIZERS = frozenset({"uniform_", "normal_", "erfinv_", "mul_", "add_", "clamp_", "zero_", "fill_"})
_UNDEFINED_AT_ZERO = frozenset({"div", "reciprocal", "rsqrt", "pow", "log", "log2", "log10"})
_SHAPE_FROM_VALUES = frozenset(
    {
        "nonzero",
        "masked_select",
        "unique_dim",
        "_unique2",
        "unique_consecutive",
        "bincount",
        "index",
        "nms",
        "repeat_interleave",
    }
)
_ALWAYS_RUN = frozenset(
    {"_local_scalar_dense", "set_", "resize_", "equal", "lift_fresh", "_pack_padded_sequence", "_unsafe_view"}
)


class _Blank(IntEnum):
    """What it would have taken to compute a storage's values."""

    NO, DATA, MODEL = range(3)


class _Layout(NamedTuple):
    size: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype


class _View(NamedTuple):
    """A result that lies in an operand's storage, though the operation's schema does not say so."""

    operand: int
    layout: _Layout
    offset: int


class ShapesOnly:
    def __init__(self, tracker: Tracker, request: Request, channel: Channel) -> None:
        self._tracker, self._request, self._channel = tracker, request, channel
        self._told: set[NeededValues] = set()
        self._known: dict[object, Any] = {}
        self._elements_left = _MOST_IN_ALL

    def run(
        self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[torch.Tensor], on_device: bool
    ) -> Any:
        if inputs and inputs[0].is_meta and not on_device:
            return func(*args, **kwargs)
        name = internals.name_of(func)
        is_large = any(map(_is_large, inputs)) or len(inputs) >= _LARGE
        if is_large and name in _INITIALIZERS and isinstance(args[0], torch.nn.Parameter):
            return _marked(args[0], _Blank.MODEL)
        if is_large and func.namespace == "c10d":
            return _with_nothing_to_send(func, args, kwargs)
        if name == "resize_" and not args[0].untyped_storage().resizable():
            return args[0].set_(_zeros(torch.Size(args[1]).numel(), args[0].dtype).view(args[1]))
        is_copy_to_host = name == "_to_copy" and is_large and self._tracker.block_of(inputs[0]) is not None
        is_copy_of_blank = is_large and not on_device and any(is_blank(each) for each in inputs if _is_large(each))
        if func.is_view or name in _ALWAYS_RUN or not (on_device or is_copy_to_host or is_copy_of_blank):
            return func(*args, **kwargs)
        is_large = is_large or (not inputs and _is_large_factory(args, kwargs))
        is_large = is_large or (name == "repeat" and args[0].numel() * torch.Size(args[1]).numel() > _MOST_AT_ONCE)
        result = self._skip(func, args, kwargs, inputs) if is_large else NotImplemented
        blankness = _blankness(inputs)
        if result is not NotImplemented:
            self._elements_left *= self._tracker.role == "other"
            is_of_model = blankness is _Blank.MODEL or self._applies_weights(name, inputs)
            if blankness or not self._is_worth_computing(name, inputs, result, is_of_model=is_of_model):
                return _marked(result, _Blank.MODEL if is_of_model else _Blank.DATA)
        if blankness and name in _SHAPE_FROM_VALUES:
            result = self._with_unknown_shape(func, args, kwargs, inputs)
            if result is not NotImplemented:
                return _marked(result, blankness)
        try:
            result = func(*args, **kwargs)
        except (RuntimeError, IndexError):  # such as a draw from probabilities that were never computed
            if not blankness or (result := self._skip(func, args, kwargs, inputs)) is NotImplemented:
                raise
        if blankness and name.rstrip("_") in _UNDEFINED_AT_ZERO and result.is_floating_point() and not result.is_sparse:
            torch.ops.aten.nan_to_num_(result, 0, 1, -1)  # or the script's guard against divergence would end it
        return _marked(result, blankness)

    def _with_unknown_shape(
        self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[torch.Tensor]
    ) -> Any:
        """Tells the trace. NotImplemented leaves the operation to run on the blanks."""
        name = internals.name_of(func)
        deciding = [] if kwargs.get("output_size") else selections.deciding(name, args, inputs)
        if not (blankness := _blankness(deciding)) or _only_counts_classes(name):
            return NotImplemented
        is_selection = name in selections.OPERATIONS and "out" not in kwargs
        need = NeededValues(name, places.user_line(), blankness is _Blank.DATA, is_selection)
        if need not in self._told:
            self._told.add(need)
            self._channel.send(need)
        if is_selection and self._request.selects_all:
            return selections.of_everything(func, args, [each for each in deciding if is_blank(each)], self._skip)
        if name == "nonzero" and inputs[0].numel() >= _LARGE_WHOLE_NUMBERS:  # it would read gigabytes of zeros
            return torch.ops.aten.zeros([0, inputs[0].dim()], dtype=torch.int64)
        return NotImplemented

    def _applies_weights(self, name: str, inputs: list[torch.Tensor]) -> bool:
        if any(each.requires_grad or isinstance(each, torch.nn.Parameter) for each in inputs):
            return True
        blocks = map(self._tracker.block_of, inputs) if name.startswith(_PRODUCTS) else ()
        return any(each is not None and each.role == "weights" for each in blocks)

    def _is_worth_computing(self, name: str, inputs: list[torch.Tensor], result: Any, *, is_of_model: bool) -> bool:
        """What is worked out before a model first runs, such as a grid's time step, often decides lengths."""
        if is_of_model or len(inputs) > _MOST_OPERANDS or not (self._elements_left > 0 or self._request.computes_data):
            return False
        elements = max((each.numel() for each in (*inputs, *tensors_in([result]))), default=0)
        if self._request.computes_data:
            is_large_job = self._tracker.allocated > LARGEST_REAL_RUN
            return elements <= (_MOST_OF_DATA_IN_A_LARGE_JOB if is_large_job else _MOST_OF_DATA)
        if elements > _MOST_AT_ONCE or name.startswith(("empty", "zeros", *_PRODUCTS)):
            return False
        self._elements_left -= elements
        return True

    def _skip(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
        schema = internals.schema_of(func)
        if isinstance(out := kwargs.get("out"), torch.Tensor) and out.numel():  # an empty one would be resized
            return out if schema.returns else None
        if schema.is_mutable and "out" not in kwargs:
            if not schema.returns:
                return None
            if (
                len(schema.returns) == 1
                and schema.returns[0].alias_info is not None
                and torch.Tag.inplace_view not in func.tags
            ):
                return args[0]
        if any(each.alias_info is not None for each in schema.returns) or _stays_sparse(func, inputs):
            return NotImplemented
        key = func, _described(args), _described(sorted(kwargs.items()))
        if key not in self._known:
            self._known[key] = _result_on_meta(func, args, kwargs)
        return _materialized(self._known[key], inputs)


def is_blank(tensor: torch.Tensor) -> bool:
    """Its values were never computed."""
    return bool(_blankness([tensor]))


def blank(size: Sequence[int], dtype: torch.dtype) -> Any:
    return _marked(_zeros(torch.Size(size).numel(), dtype).view(size).detach(), _Blank.MODEL)


def _blankness(tensors: list[torch.Tensor]) -> _Blank:
    return max((getattr(internals.storage_of(each), "blankness", _Blank.NO) for each in tensors), default=_Blank.NO)


def _marked(result: Any, blankness: _Blank) -> Any:
    for storage in map(internals.storage_of, tensors_in([result])):
        if storage is not None:
            storage.blankness = blankness
    return result


def _stays_sparse(func: Any, inputs: list[torch.Tensor]) -> bool:
    """Its size then hangs on the entries that are set, which a meta tensor does not know."""
    if all(each.layout is torch.strided for each in inputs):
        return False
    name = internals.name_of(func)
    has_dense_operand = any(each.layout is torch.strided and each.dim() for each in inputs)
    return name in ("sparse_mask", "mul") or not (has_dense_operand or "dense" in name)


def _only_counts_classes(name: str) -> bool:
    """As torchmetrics does, to check its arguments and to fill a table whose size it was given."""
    modules = (each.f_globals.get("__name__", "") for each in places.frames())
    return name in ("_unique2", "bincount") and any(each.startswith("torchmetrics.") for each in modules)


def _with_nothing_to_send(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A collective works in place, and gives back its tensors with a handle to wait on."""
    originals: dict[int, torch.Tensor] = {}

    def emptied(tensor: torch.Tensor) -> torch.Tensor:
        originals[id(empty := torch.ops.aten.zeros([0], dtype=tensor.dtype))] = tensor
        return empty  # type: ignore[no-any-return]

    sent = internals.with_tensors_mapped(emptied, args)
    return internals.with_tensors_mapped(lambda each: originals.get(id(each), each), func(*sent, **kwargs))


def _least_large(dtype: torch.dtype) -> int:
    is_quantity = dtype.is_floating_point or dtype.is_complex or dtype == torch.int8
    return _LARGE if is_quantity else _LARGE_WHOLE_NUMBERS


def _is_large(tensor: torch.Tensor) -> bool:
    return tensor.numel() >= _least_large(tensor.dtype)


def _is_large_factory(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    least = _least_large(kwargs.get("dtype") or torch.float32)
    return any(isinstance(each, list) and torch.Size(each).numel() >= least for each in args[:3])


def _result_on_meta(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        args = _on_meta(args)
        kwargs = {name: "meta" if name == "device" else _on_meta(each) for name, each in kwargs.items()}
        operands = [internals.key_of(each.untyped_storage()) for each in tensors_in([args, kwargs])]
        return _described(func(*args, **kwargs), operands)
    except Exception:  # there is no meta kernel, the shape depends on values, or the real call will say what is wrong
        return NotImplemented


def _described(value: Any, operands: Sequence[int] = ()) -> Any:
    """`operands` are the keys of the storages that it may be a view of."""
    if isinstance(value, torch.Tensor):
        layout = _Layout(tuple(value.shape), value.stride() if value.layout == torch.strided else (), value.dtype)
        if operands and (key := internals.key_of(value.untyped_storage())) in operands:
            return _View(operands.index(key), layout, int(value.storage_offset()))
        return layout
    if isinstance(value, list | tuple):
        return type(value) is list, tuple(_described(each, operands) for each in value)
    return (type(value), None if isinstance(value, float) else value) if isinstance(value, int | float) else value


def _on_meta(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.ops.aten.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return type(value)(map(_on_meta, value)) if isinstance(value, list | tuple) else value


def _materialized(described: Any, operands: list[torch.Tensor]) -> Any:
    if isinstance(described, _View):
        base, (size, stride, dtype) = operands[described.operand], described.layout
        offset = int(base.storage_offset()) * base.element_size() // dtype.itemsize + described.offset
        return torch.ops.aten.empty([0], dtype=dtype).set_(base.untyped_storage(), offset, size, stride)
    if isinstance(described, _Layout):
        count = (
            0
            if 0 in described.size
            else 1 + sum((size - 1) * stride for size, stride in zip(*described[:2], strict=True))
        )
        return _zeros(count, described.dtype).as_strided(described.size, described.stride).detach()
    if isinstance(described, tuple):
        first, rest = described
        if isinstance(first, type):
            return first(rest or 0)
        return (list if first else tuple)(_materialized(each, operands) for each in rest)
    return described


def _zeros(count: int, dtype: torch.dtype) -> Any:
    if count < _LARGE:
        return torch.ops.aten.zeros([count], dtype=dtype)
    flags = {} if sys.platform == "win32" else {"flags": mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE}
    return torch.frombuffer(mmap.mmap(-1, count * dtype.itemsize, **flags), dtype=dtype)
