"""Stands in for a fused CUDA kernel: it computes out of the tracker's sight, and allocates what the kernel does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import internals
from ..patching import Function
from .kernels import Kernels


@dataclass(frozen=True)
class Fused:
    name: str
    compute: Function
    """From the inputs to a sequence of outputs, on the CPU."""
    make_outputs: Callable[[], Sequence[torch.Tensor]]
    kept_bytes: Sequence[int] = ()
    """Saved for backward, beside the inputs and outputs."""
    forward_scratch: Sequence[int] = ()
    backward_scratch: Sequence[int] = ()

    def run(self, kernels: Kernels, *inputs: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        function: Any = _Function
        with internals.without_cpu_autocast():
            outputs: tuple[torch.Tensor, ...] = function.apply(self, kernels, *inputs)
        return outputs


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(fused: Fused, kernels: Kernels, *inputs: Any) -> Any:
        outputs = tuple(fused.make_outputs())
        if kernels.computes:
            with internals.untracked():
                for output, computed in zip(outputs, fused.compute(*inputs), strict=True):
                    output.copy_(computed)
        return outputs

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        fused, kernels, *tensors = inputs
        # The closures are dropped, as they hold tensors for longer than the kernel would.
        ctx.name, ctx.compute, ctx.scratch, ctx.kernels = fused.name, fused.compute, fused.backward_scratch, kernels
        kept = [output[0].new_empty(each, dtype=torch.uint8) for each in fused.kept_bytes]
        kernels.take_and_give_back(kernels.tracker.card_of(output[0]), fused.forward_scratch, fused.name)
        ctx.save_for_backward(*tensors, output[0], *kept)

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        wanted, kernels = ctx.needs_input_grad[2:], ctx.kernels
        inputs = ctx.saved_tensors[: len(wanted)]
        gradients = [
            torch.empty_like(each) if is_wanted else None for each, is_wanted in zip(inputs, wanted, strict=True)
        ]
        kernels.take_and_give_back(kernels.tracker.card_of(inputs[0]), ctx.scratch, f"{ctx.name} backward")
        if kernels.computes:
            with internals.untracked(), torch.enable_grad():
                leaves = [
                    each if each is None else each.detach().requires_grad_(is_wanted)
                    for each, is_wanted in zip(inputs, wanted, strict=True)
                ]
                computed = torch.autograd.grad(
                    ctx.compute(*leaves),
                    [each for each in leaves if each is not None and each.requires_grad],
                    upstream,
                    materialize_grads=True,
                )
                for gradient, result in zip((each for each in gradients if each is not None), computed, strict=True):
                    gradient.copy_(result)
        return None, None, *gradients
