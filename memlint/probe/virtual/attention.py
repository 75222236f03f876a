"""Picks the attention kernel as torch's `sdp_utils.cpp` does. The fused ones never store the matrix of scores."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from .. import internals
from ..patching import Function, wrap, wrap_on_import
from ..trace import HOST
from .autocast import HALVES, to_lower
from .fused import Fused
from .kernels import Kernels


def install(kernels: Kernels) -> None:
    wrap(F, "scaled_dot_product_attention", partial(_attention, kernels))
    wrap_on_import("torch.nn.attention.flex_attention:flex_attention", partial(_flexible, kernels))


def _attention(
    kernels: Kernels,
    original: Function,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    card = kernels.tracker.card_of(query)
    if card == HOST or type(attn_mask).__name__ == "CausalBias":  # it calls back without itself
        return original(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if torch.is_autocast_enabled("cpu"):
        query, key, value, attn_mask = map(to_lower, (query, key, value, attn_mask))
    with internals.without_cpu_autocast():
        kernel = _fused_kernel(query, key, value, attn_mask, is_causal, kernels.capability)
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill_(~attn_mask, -math.inf)
        if kernel is None:
            with kernels.tracker.placing(card):
                return internals.math_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)
        return _fused(kernels, query, key, value, attn_mask, is_causal, options)


def _flexible(
    kernels: Kernels, original: Function, query: Any, key: Any, value: Any, *args: Any, **options: Any
) -> Any:
    """It is fused only when compiled. Its changes to the scores take no memory of their own, and are left out."""
    grouping = {"enable_gqa": query.shape[1] != key.shape[1]}
    if kernels.tracker.is_meant_to_compile:
        output = _fused(kernels, query, key, value, None, False, grouping)
    else:
        output = internals.math_attention(query, key, value, None, 0.0, False, **grouping)
    return (output, output.new_zeros(output.shape[:-1], dtype=torch.float32)) if options.get("return_lse") else output


def _fused(kernels: Kernels, query: Any, key: Any, value: Any, mask: Any, is_causal: bool, options: Any) -> Any:
    batch, heads, rows, _ = query.shape
    if mask is not None and mask.requires_grad:  # its gradient is made at the full size of the scores
        mask = mask.expand(batch, heads, rows, key.shape[2])
    row_statistics = 4 * batch * heads * rows
    return Fused(
        "attention",
        lambda *inputs: [internals.math_attention(*inputs, 0.0, is_causal, **options)],
        lambda: [query.new_empty(batch, rows, heads, value.shape[-1]).transpose(1, 2)],
        kept_bytes=[row_statistics],
        backward_scratch=[row_statistics, 4 * query.numel() * (query.dtype in HALVES)],
    ).run(kernels, query, key, value, mask)[0]


def _fused_kernel(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any, is_causal: bool, capability: tuple[int, int]
) -> str | None:
    """None for the math path."""
    allowed: Any = torch.backends.cuda
    tensors = query, key, value
    if any(each.dim() != 4 or each.stride(-1) != 1 or each.shape[0] != query.shape[0] for each in tensors):
        return None
    is_half, width = query.dtype in HALVES, query.shape[-1]
    if is_half and capability >= (8, 0):
        is_square = not is_causal or query.shape[2] == key.shape[2]
        if allowed.flash_sdp_enabled() and mask is None and is_square and width == value.shape[-1] <= 256:
            return "flash"
        comes_first = capability[0] in (9, 10) or not allowed.math_sdp_enabled()
        is_learnt = mask is not None and mask.requires_grad
        if allowed.cudnn_sdp_enabled() and comes_first and not is_learnt and width % 8 == 0 and width <= 128:
            return "cudnn"
    has_dtype = query.dtype in (torch.float32, torch.float16) or (is_half and capability >= (8, 0))
    is_aligned = all(each.shape[-1] % (8 if is_half else 4) == 0 for each in tensors)
    has_heads = query.shape[1] == key.shape[1] or internals.RELEASE >= (2, 14)
    has_mask = mask is None or mask.stride(-1) == 1 or mask.shape[-1] == 1
    return (
        "efficient"
        if allowed.mem_efficient_sdp_enabled() and has_dtype and is_aligned and has_heads and has_mask
        else None
    )
