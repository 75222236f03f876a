"""FlashAttention's two functions, whether or not its package is installed."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from itertools import pairwise
from types import ModuleType
from typing import Any

import torch

from .. import internals
from ..imports import when_imported
from ..patching import replace
from ..virtual.fused import Fused
from ..virtual.kernels import Kernels
from .fitting import Adapter, Setting

_PACKAGE = "flash_attn"
_MODULES = (_PACKAGE, f"{_PACKAGE}.flash_attn_interface")


def prepare(setting: Setting) -> None:
    """A missing package is supplied only once the script has failed for want of it, as it may have a fallback."""
    kernels = FlashAttention(setting.kernels)
    functions = {each: getattr(kernels, each) for each in ("flash_attn_func", "flash_attn_varlen_func")}
    for name in _MODULES:
        if _PACKAGE in setting.request.supplied_packages:
            sys.modules[name] = module = ModuleType(name)
            replace(module, __spec__=ModuleSpec(name, None), __path__=[], __version__="2.8.3")
        when_imported(name, lambda module: replace(module, **functions))


def check_card(adapter: Adapter) -> None:
    if adapter.tracker.capability < (8, 0):
        adapter.tell("FlashAttention 2 needs an Ampere card or a later one, so the job would not start.", "blocks")


class FlashAttention:
    """Tensors are laid out as batch, position, head and width. Dropout and windows take no memory, and are left out."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels

    def flash_attn_func(
        self, q: Any, k: Any, v: Any, dropout_p: float = 0.0, softmax_scale: Any = None, causal: bool = False, **_: Any
    ) -> Any:
        return self._run(lambda q, k, v: _attend(q, k, v, causal, softmax_scale), q, k, v)

    def flash_attn_varlen_func(
        self,
        q: Any,
        k: Any,
        v: Any,
        cu_seqlens_q: Any,
        cu_seqlens_k: Any,
        max_seqlen_q: Any = None,
        max_seqlen_k: Any = None,
        dropout_p: float = 0.0,
        softmax_scale: Any = None,
        causal: bool = False,
        **_: Any,
    ) -> Any:
        def each_sequence(q: Any, k: Any, v: Any) -> Any:
            spans = zip(pairwise(cu_seqlens_q.tolist()), pairwise(cu_seqlens_k.tolist()), strict=True)
            parts = [(q[None, a:b], k[None, c:d], v[None, c:d]) for (a, b), (c, d) in spans]
            return torch.cat([_attend(*each, causal, softmax_scale)[0] for each in parts])

        return self._run(each_sequence, q, k, v)

    def _run(self, compute: Any, q: Any, k: Any, v: Any) -> Any:
        """Backward sums the queries' gradient in float32, and takes that of grouped keys and values for every head."""
        row_statistics, repeats = 4 * q.numel() // q.shape[-1], q.shape[-2] // k.shape[-2]
        return Fused(
            "attention",
            lambda *inputs: [compute(*inputs)],
            lambda: [q.new_empty(*q.shape[:-1], v.shape[-1])],
            kept_bytes=[row_statistics],
            backward_scratch=[row_statistics, 4 * q.numel(), *[k.nbytes * repeats * (repeats > 1)] * 2],
        ).run(self._kernels, q, k, v)[0]


def _attend(q: Any, k: Any, v: Any, is_causal: bool, scale: float | None) -> Any:
    by_head = [each.transpose(1, 2) for each in (q, k, v)]
    is_masked = is_causal and q.shape[1] == k.shape[1]
    return internals.math_attention(*by_head, None, 0.0, is_masked, scale=scale, enable_gqa=True).transpose(1, 2)
