"""Finds the bound of a tensor that is cut to its latest part and added to, as in `cat([keys[:, -size:], new])`."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from ..trace import Bound
from .director import Director

_KEEP_THE_LENGTH = frozenset({"slice", "alias", "detach", "clone", "_to_copy"})


class Windows:
    def __init__(self, director: Director) -> None:
        self._director, self._tracker, self._channel = director, director.tracker, director.channel
        self._cut: Any = WeakTensorKeyDictionary()
        """For a tensor that is still shorter than the part that was asked for: the axis, and its site's bound."""

    def after(self, operation: str, args: tuple[Any, ...], result: Any) -> None:
        if operation == "cat" and self._cut:
            block = self._tracker.block_of(result)
            joined_along = (args[1] if len(args) > 1 else 0) % result.dim()
            for axis, bound in filter(None, map(self._cut.get, args[0])):
                if block is not None and block.site.number == bound.sites[0][0] and axis == joined_along:
                    self._channel.note(bound)
                elif block is not None and axis == joined_along:  # as when the first few entries are kept too
                    self._cut[result] = axis, bound
                    most = block.size * max(bound.items, result.shape[axis]) // result.shape[axis]
                    self._channel.note(Bound(None, bound.items, ((block.site.number, most),)))
        elif operation == "slice" and (bound := self._bound(*args[:4])) is not None:
            self._cut[result] = (args[1] if len(args) > 1 else 0) % result.dim(), bound
        elif operation in _KEEP_THE_LENGTH and self._cut and args[0] in self._cut:
            self._cut[result] = self._cut[args[0]]

    def _bound(
        self, tensor: torch.Tensor, axis: int = 0, start: int | None = 0, end: int | None = None
    ) -> Bound | None:
        limit = -(start or 0) if end in (None, sys.maxsize) else end or 0
        if not limit > tensor.shape[axis] > 0 or (block := self._tracker.block_of(tensor)) is None:
            return None
        # Under `if length > threshold:`, it gets that long before it is cut.
        tests = (each for each in self._director.conditions.values() if each.offset and not each.modulus)
        limit = max([limit, *(int(max(e.operands)) for e in tests if min(e.operands) == tensor.shape[axis])])
        most = block.size * limit // tensor.shape[axis]
        return Bound(None, limit, ((block.site.number, most),)) if block.site.operation == "cat" else None


class Front:
    """Stands for a tensor in `tensor[:size]`, which torch does not pass on as a slice while the tensor is shorter."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __getitem__(self, index: Any) -> Any:
        tensor, parts = self._tensor, index if isinstance(index, tuple) else (index,)
        if all(isinstance(each, slice) for each in parts) and len(parts) <= tensor.dim():
            for axis, part in enumerate(parts):
                if type(part.stop) is int and part.stop > tensor.shape[axis] and part.start is None:
                    tensor = torch.ops.aten.slice(tensor, axis, 0, part.stop)
        return tensor[index]
