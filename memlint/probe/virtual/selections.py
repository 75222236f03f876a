"""Operations whose result is as large as a mask lets it be, and the largest result that each can have."""

from __future__ import annotations

from typing import Any

import torch

from .. import internals
from ..patching import Function

OPERATIONS = frozenset({"index", "masked_select", "nonzero", "nms"})
_LARGEST_FILLED = 2**25


def deciding(name: str, args: tuple[Any, ...], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """The operands on whose values the result's shape depends."""
    if name in ("index", "masked_select"):
        return [each for each in inputs[1:] if _is_a_mask(each)]
    has_its_length = name == "bincount" and len(args) > 2 and args[2] > 1
    return [] if has_its_length else inputs


def of_everything(func: Any, args: tuple[Any, ...], masks: list[torch.Tensor], skip: Function) -> Any:
    """NotImplemented where the operation can now run as it is. `skip` gives an operation's result without values."""
    aten, name = torch.ops.aten, internals.name_of(func)
    if name == "nms":
        return aten.arange(len(args[0]))
    for mask in masks:  # so that its sum, its negation and the backward pass agree with what it has selected
        if mask.numel() <= _LARGEST_FILLED and not mask.requires_grad:
            aten.fill_(mask, 1)
    if name == "nonzero":
        size = [args[0].numel(), args[0].dim()]
    elif name == "masked_select":
        size = [aten.broadcast_tensors(list(args))[0].numel()]
    else:
        indices = [one for each in args[1] for one in _as_indices(each, any(each is mask for mask in masks))]
        return skip(func, (args[0], indices), {}, [args[0]])
    return skip(
        aten.zeros.default, (size,), {"dtype": torch.int64 if name == "nonzero" else args[0].dtype, "device": "cpu"}, []
    )


def _as_indices(index: torch.Tensor | None, selects_all: bool) -> list[torch.Tensor | None]:
    if index is None or not _is_a_mask(index):
        return [index]
    aten = torch.ops.aten
    count = index.numel() if selects_all else int(aten.sum(index))
    return [aten.expand(aten.zeros([1], dtype=torch.int64), [count])] * index.dim()


def _is_a_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)
