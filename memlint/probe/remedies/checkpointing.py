"""Keeps only each block's input, and computes the rest again during backward."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from .. import internals, places
from ..internals import weights_of
from ..patching import Function, replace, wrap
from ..trace import Offered
from .blocks import blocks_of, selection_of, unwrapped, works_in_place
from .remedy import Remedy

_OWN_SWITCHES = ("gradient_checkpointing_enable", "enable_gradient_checkpointing", "set_grad_checkpointing")
"""Of transformers, diffusers and timm."""
_FEWEST_IN_A_ROW = 6
_IMPORTS = "from functools import partial\nfrom torch.utils.checkpoint import "
_COST = "About one more forward pass in each step. The result is the same"


class _Way(NamedTuple):
    how: str
    code: str
    turn_on: Callable[[], object]


class Checkpointing(Remedy):
    name = "checkpointing"

    def watch(self) -> None:
        self._offers: list[Offered] = []
        self._is_in_use = False
        wrap(torch.nn.Module, internals.MODULE_CALL, self._watch_call)
        self.scene.on_model.append(self._consider)

    def _watch_call(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._is_in_use |= internals.is_in_backward()
        return original(*args, **kwargs)

    def _consider(self, model: nn.Module) -> None:
        if (way := _way_for(model)) is None:
            return
        has_batch_norm = any("BatchNorm" in type(each).__name__ for each in model.modules())
        cost = _COST + ", except that batch norm's running statistics are updated twice" * has_batch_norm + "."
        if self.scene.framework == "trainer" and not way.code:
            how = "Set `gradient_checkpointing=True` in the training arguments."
            self._offers.append(self.offered(how, cost, self.scene.framework_line))
        else:
            line = None if self.scene.framework else places.user_line()
            self._offers.append(self.offered(way.how, cost, line, code=way.code))

    def offer(self) -> Offered | None:
        if self._is_in_use or not self._offers or not self.scene.director.has_backward:
            return None
        first = self._offers[0]
        how, code = (dict.fromkeys(getattr(each, field) for each in self._offers) for field in ("how", "code"))
        return self.offered(" ".join(how), first.cost, first.line, code="\n".join(filter(None, code)))

    def apply(self, setting: Any) -> None:
        self.scene.on_model.append(_turn_on)


def _turn_on(model: nn.Module) -> None:
    if (way := _way_for(model)) is not None:
        way.turn_on()


def _way_for(model: nn.Module) -> _Way | None:
    model = unwrapped(model)
    if not any(each.requires_grad for each in weights_of(model)):
        return None
    for part in model.modules():
        is_able = getattr(
            part, "supports_gradient_checkpointing", getattr(part, "_supports_gradient_checkpointing", True)
        )
        if is_able and (switch := next((each for each in _OWN_SWITCHES if hasattr(type(part), each)), None)):
            return _Way(f"Call `{switch}()` on the `{type(part).__name__}`.", "", getattr(part, switch))
    how = f"Once the `{type(model).__name__}` is built, as `model`, add this."
    if blocks := blocks_of(model):
        code = f"{_IMPORTS}checkpoint\nfor block in {selection_of(model, blocks)}:\n"
        code += "    block.forward = partial(checkpoint, block.forward, use_reentrant=False)"
        return _Way(how, code, partial(_checkpoint_each, list(blocks.values())))
    rows = [(name, each) for name, each in model.named_modules() if isinstance(each, nn.Sequential)]
    name, row = max(rows, key=lambda each: len(each[1]), default=("", nn.Sequential()))
    if (segments := _segments_for(row)) is None:
        return None
    target = f'model.get_submodule("{name}")' if name else "model"
    code = f"{_IMPORTS}checkpoint_sequential\nlayers = {target}\n"
    code += f"layers.forward = partial(checkpoint_sequential, layers, {segments}, use_reentrant=False)"
    forward = partial(checkpoint_sequential, row, segments, use_reentrant=False)
    return _Way(how, code, partial(replace, row, forward=forward))


def _checkpoint_each(blocks: list[nn.Module]) -> None:
    for block in blocks:
        replace(block, forward=partial(checkpoint, block.forward, use_reentrant=False))


def _segments_for(row: nn.Sequential) -> int | None:
    """Near the root of its length. None of them may begin by overwriting its input."""
    length = len(list(row.children()))
    counts = sorted(range(2, length // 2 + 1), key=lambda each: abs(each - math.sqrt(length)))
    starts = {count: range(0, length // count * count, length // count) for count in counts}
    fitting = (count for count in counts if not any(works_in_place(row[each]) for each in starts[count]))
    return next(fitting, None) if length >= _FEWEST_IN_A_ROW and length == len(row) else None
