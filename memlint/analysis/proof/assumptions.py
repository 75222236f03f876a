"""What the proofs take for granted about torch, each with the code that would make it untrue."""

from __future__ import annotations

from enum import Enum

from memlint.analysis.module import Module


class Assumption(Enum):
    TENSORS_ARE_PLAIN = r"class \w+\((?:torch\.)?Tensor\)|__torch_function__|as_subclass"
    TENSORS_HAVE_VALUES = r"""["']meta["']"""
    OPERATORS_ARE_ORDINARY = r"def __[ri]?(?:add|sub|mul|truediv|pow|matmul|neg)__\("
    ONLY_TENSORS_HAVE_BACKWARD = r"def backward\(self"
    DATA_IS_NEVER_NONE = r"\bdata *= *None"
    VIEWS_STAY_VIEWS = r"\.(?:detach|resize|set)_\("
    GRAD_CAN_BE_ASKED_FOR = r"torch\.func\b|\bfunctorch\b|\bvmap\b|from torch import .*\bfunc\b"
    LAYERS_ARE_NOT_HOOKED = r"\.register_(?:module_)?forward(?:_pre)?_hook\b"
    LOSSES_KEEP_THEIR_REDUCTION = r"(?<!\bself)\.reduc(?:tion|e) *=(?!=)|setattr\(.*reduction"
    LOADERS_KEEP_THEIR_COLLATE = r"(?<!\bself)\.collate_fn *=(?!=)"
    NOTHING_IS_COLLATED_SPECIALLY = r"collate_fn"

    def holds_in(self, *modules: Module) -> bool:
        """For what only these files can change. `Program.upholds` asks the whole project."""
        return not any(each.document.matches(self.value) for each in modules)
