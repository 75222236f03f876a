"""Gives the CPU's autocast the policies of CUDA's, which are listed in torch's `ATen/autocast_mode.h`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from .. import internals
from ..patching import Function, wrap

# What the CPU's lists treat alike is left out.
_TO_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow.Tensor_Scalar
    pow.Tensor_Tensor pow.Scalar softplus layer_norm native_layer_norm rms_norm group_norm frobenius_norm.dim
    nuclear_norm nuclear_norm.dim cosine_similarity dist pdist renorm logsumexp upsample_nearest1d upsample_nearest2d
    upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
    norm.Scalar norm.ScalarOpt_dim"""
_WITH_FLOAT32_RESULT = """prod prod.dim_int softmax.int log_softmax.int cumprod cumsum linalg_vector_norm
    linalg_matrix_norm linalg_matrix_norm.str_ord sum sum.dim_IntList"""
_TO_LOWER_PRECISION = "_convolution convolution addmv addr einsum mv chain_matmul linalg_multi_dot"
_TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
HALVES = (torch.float16, torch.bfloat16)
_casts_of_weights: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}


def install(aten: Any) -> None:
    for name in ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype"):
        wrap(torch, name, _for_cpu)
    wrap(torch, "clear_autocast_cache", _clear_cache)
    torch.set_autocast_dtype("cpu", torch.float16)
    policies: dict[str, Function] = {
        _TO_FLOAT32: partial(_with_casts, _to_float32),
        _WITH_FLOAT32_RESULT: _with_float32_result,
        _TO_LOWER_PRECISION: partial(_with_casts, to_lower),
        _TO_WIDEST: _with_widest,
    }
    for names, policy in policies.items():
        for name in filter(internals.has_cuda_autocast, names.split()):
            packet, _, overload = name.partition(".")
            operation = getattr(getattr(torch.ops.aten, packet), overload or "default")
            aten.impl(name, partial(policy, operation), "AutocastCPU")
    for name in internals.cast_on_cpu_only():
        aten.impl(name, torch.library.fallthrough_kernel, "AutocastCPU")


def to_lower(value: Any) -> Any:
    """A weight is cast once in a region of autocast, however often it is used."""
    if isinstance(value, list):
        return [to_lower(each) for each in value]
    if not _is_eligible(value):
        return value
    dtype = torch.get_autocast_dtype("cpu")
    if not (
        value.is_leaf and value.requires_grad and value.dtype == torch.float32 and torch.is_autocast_cache_enabled()
    ):
        return value.to(dtype)
    if id(value) not in _casts_of_weights:
        with torch.enable_grad():
            _casts_of_weights[id(value)] = value, value.to(dtype)
    return _casts_of_weights[id(value)][1]


def _clear_cache(original: Function) -> None:
    _casts_of_weights.clear()
    original()


def _for_cpu(original: Function, device: str = "cuda", *args: Any) -> Any:
    if isinstance(device, bool):
        return original("cpu", device)
    return original("cpu" if device == "cuda" else device, *args)


def _with_casts(cast: Function, operation: Function, *args: Any, **kwargs: Any) -> Any:
    with internals.without_cpu_autocast():
        return operation(*map(cast, args), **kwargs)


def _with_float32_result(operation: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    names_dtype = any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values()))
    with internals.without_cpu_autocast():
        if names_dtype or tensor.dtype not in HALVES:
            return operation(tensor, *args, **kwargs)
        name = internals.name_of(operation)
        if tensor.dtype == torch.float16 and name in ("softmax", "log_softmax"):  # CUDA widens it inside the kernel
            return internals.softmax_to_float32(name, tensor, args[0])
        return operation(tensor, *args, **{**kwargs, "dtype": torch.float32})


def _with_widest(operation: Function, *args: Any, **kwargs: Any) -> Any:
    is_wide = any(_is_eligible(each) and each.dtype == torch.float32 for each in args)
    return _with_casts(_to_float32 if is_wide else to_lower, operation, *args, **kwargs)


def _to_float32(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in HALVES else value


def _is_eligible(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.float32, *HALVES)
