"""Turns `torch.compile` off, as compiled code runs out of the tracker's sight."""

from __future__ import annotations

from functools import partial
from types import FunctionType
from typing import Any

import torch

from . import internals, places
from .channel import Channel
from .patching import Function, wrap, wrap_on_import
from .trace import Gap
from .tracker import Tracker, tensors_in

_CAVEAT = Gap("`torch.compile` was turned off. Compiled code mostly needs as much or less.", "caveat")


def install(tracker: Tracker, channel: Channel) -> None:
    def note() -> None:
        tracker.is_meant_to_compile = True
        channel.note(_CAVEAT)

    def compile_nothing(original: Function, model: Any = None, **options: Any) -> Any:
        if places.caller().f_globals.get("__name__", "").startswith("torch."):  # torch traces some operations itself
            return original(model, **options)
        if model is None:
            return partial(compile_nothing, original)
        if places.is_users(places.caller().f_code.co_filename) or not isinstance(model, FunctionType):
            note()  # a library decorates its kernels as it is imported, whether or not they run
        return internals.as_if_compiled(model) if isinstance(model, torch.nn.Module) else model

    def out_of_sight(original: Function, *args: Any, **kwargs: Any) -> Any:
        """It traces its arguments with the compiler, which refuses to work under a dispatch mode."""
        card = max(map(tracker.card_of, tensors_in([args, kwargs])), default=-1)
        with internals.without_modes(), tracker.paused():
            result = original(*args, **kwargs)
        tracker.follow(result, card, original.__name__)
        return result

    wrap(torch, "compile", compile_nothing)
    wrap(torch.nn.Module, "compile", lambda *args, **options: note())
    wrap(torch, "cond", _branch)
    if not tracker.is_virtual:
        wrap_on_import("torch.nn.attention.flex_attention:flex_attention", out_of_sight)


def _branch(original: Function, pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)
