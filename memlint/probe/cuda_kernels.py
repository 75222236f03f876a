"""Makes the CPU choose kernels as CUDA would, where that changes what is saved for backward."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from . import internals
from .patching import Function, wrap
from .tracker import Tracker

# From the CUDA lists in torch's ATen/autocast_mode.h, leaving out what the CPU's lists have too.
_TO_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow.Tensor_Scalar
    pow.Tensor_Tensor pow.Scalar softplus layer_norm rms_norm group_norm cosine_similarity dist pdist renorm logsumexp
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d
    upsample_bicubic2d softmax.int log_softmax.int cumprod cumsum linalg_vector_norm sum sum.dim_IntList"""
_TO_LOWER_PRECISION = "einsum addmv mv"
_LEFT_ALONE = "cross_entropy_loss avg_pool3d max_pool3d reflection_pad1d reflection_pad2d replication_pad2d"
_HALVES = (torch.float16, torch.bfloat16)
_registrations: list[object] = []


def install(tracker: Tracker, capability: tuple[int, ...]) -> None:
    for name in ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype"):
        wrap(torch, name, _for_cpu)
    torch.set_autocast_dtype("cpu", torch.float16)
    library: Any = torch.library
    _registrations.append(aten := library.Library("aten", "IMPL"))  # they last as long as this object
    for names, cast in ((_TO_FLOAT32, _to_float32), (_TO_LOWER_PRECISION, _to_lower), (_LEFT_ALONE, None)):
        for name in names.split():
            packet, _, overload = name.partition(".")
            if (operation := getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)) is not None:
                aten.impl(
                    name, partial(_autocast, operation, cast) if cast else library.fallthrough_kernel, "AutocastCPU"
                )
    aten.impl("dropout", _dropout, "AutogradCPU")
    wrap(F, "scaled_dot_product_attention", partial(_attention, tracker, capability))


def _for_cpu(original: Function, device: str = "cuda", *args: Any) -> Any:
    if isinstance(device, bool):
        return original("cpu", device)
    return original("cpu" if device == "cuda" else device, *args)


def _autocast(operation: Function, cast: Function, *args: Any, **kwargs: Any) -> Any:
    names_dtype = any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values()))
    with internals.without_cpu_autocast():
        return operation(*(args if names_dtype else map(cast, args)), **kwargs)


def _to_float32(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _HALVES else value


def _to_lower(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_lower(each) for each in value]
    is_eligible = isinstance(value, torch.Tensor) and value.dtype in (torch.float32, *_HALVES)
    return value.to(torch.get_autocast_dtype("cpu")) if is_eligible else value


def _dropout(tensor: torch.Tensor, p: float, train: bool) -> torch.Tensor:
    """CUDA saves a mask of booleans, and the CPU one of floats."""
    if not train or p == 0 or not tensor.numel():
        return tensor
    return tensor * 0 if p == 1 else torch.native_dropout(tensor, p, train)[0]


def _attention(
    tracker: Tracker,
    capability: tuple[int, ...],
    original: Function,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    if tracker.block_of(query) is None:
        return original(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if torch.is_autocast_enabled("cpu"):
        query, key, value, attn_mask = map(_to_lower, (query, key, value, attn_mask))
    with internals.without_cpu_autocast():
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill_(~attn_mask, -math.inf)
        if _has_fused_kernel(query, key, attn_mask, capability):
            compute = partial(original, dropout_p=0.0, is_causal=is_causal, **options)
            fused: Any = _FusedAttention
            return fused.apply(tracker, compute, query, key, value, attn_mask)
        with tracker.placing(True):
            return internals.math_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)


def _has_fused_kernel(query: torch.Tensor, key: torch.Tensor, mask: Any, capability: tuple[int, ...]) -> bool:
    """Flash attention or the memory-efficient kernel. Both keep only the output and one number for each row."""
    is_half = query.dtype in _HALVES
    if query.dim() != 4 or query.dtype == torch.float64 or (query.dtype == torch.bfloat16 and capability < (8, 0)):
        return False
    if is_half and capability >= (8, 0) and mask is None and query.shape[-1] <= 256:
        return True
    return query.shape[1] == key.shape[1] and query.shape[-1] % (8 if is_half else 4) == 0


class _FusedAttention(torch.autograd.Function):
    """Computes out of the tracker's sight, and then allocates only what the fused kernels do."""

    @staticmethod
    def forward(ctx: Any, tracker: Tracker, compute: Function, query: Any, key: Any, value: Any, mask: Any) -> Any:
        batch, heads, rows, _ = query.shape
        output = query.new_empty(batch, rows, heads, value.shape[-1]).transpose(1, 2)
        if tracker.runner is None:
            with internals.untracked():
                output.copy_(compute(query, key, value, mask))
        ctx.tracker, ctx.compute = tracker, compute
        ctx.save_for_backward(query, key, value, mask, output, query.new_empty(batch, heads, rows, dtype=torch.float32))
        return output

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        *inputs, mask, _, _ = ctx.saved_tensors
        gradients = [torch.empty_like(each) for each in inputs]
        if ctx.tracker.runner is None:
            with internals.untracked(), torch.enable_grad():
                leaves = [each.detach().requires_grad_() for each in inputs]
                computed = torch.autograd.grad(ctx.compute(*leaves, mask), leaves, upstream[0])
                for gradient, result in zip(gradients, computed, strict=True):
                    gradient.copy_(result)
        return None, None, *gradients, None
