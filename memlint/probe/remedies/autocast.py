"""Mixed precision, from each model's forward pass up to its loss."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch

from .. import places
from ..internals import weights_of
from ..patching import Function, wrap
from ..trace import Line, Offered
from .remedy import Remedy

_OPTIONS = {
    "trainer": "Set `{short}=True` in the training arguments.",
    "lightning": 'Give the `Trainer` `precision="{lightning}-mixed"`.',
    "accelerate": 'Give the `Accelerator` `mixed_precision="{short}"`.',
    None: 'Run each forward pass and its loss under `with torch.autocast("cuda", dtype={dtype}):`.',
}


class Autocast(Remedy):
    name = "autocast"

    @property
    def _dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.scene.tracker.capability >= (8, 0) else torch.float16

    @property
    def _spellings(self) -> dict[str, str]:
        short = "bf16" if self._dtype == torch.bfloat16 else "fp16"
        return {"dtype": str(self._dtype), "short": short, "lightning": short.removeprefix("fp")}

    def watch(self) -> None:
        self._is_in_use = False
        self._lines: dict[bool, Line | None] = {}
        """Of the first call of a model in float32, with gradients and without."""
        wrap(torch, "set_autocast_enabled", self._watch_switch)
        self.scene.around_model.append(self._watch_call)

    def _watch_switch(self, original: Function, *args: Any) -> None:
        self._is_in_use |= bool(args[-1]) and torch.is_grad_enabled()
        original(*args)

    def _watch_call(self, call: Function, model: torch.nn.Module) -> Any:
        if (trains := torch.is_grad_enabled()) not in self._lines and not torch.is_autocast_enabled("cpu"):
            weights = list(weights_of(model))
            if 2 * sum(each.dtype == torch.float32 for each in weights) > len(weights):
                self._lines[trains] = places.user_line()
        return call()

    def offer(self) -> Offered | None:
        if self._is_in_use or not self._lines:
            return None
        framework = self.scene.framework
        how = _OPTIONS[framework].format(**self._spellings)
        if framework is None and self._dtype == torch.float16 and self.scene.director.has_update:
            how += " Scale the loss with `torch.amp.GradScaler`."
        line = self.scene.framework_line if framework else self._lines[max(self._lines)]
        return self.offered(
            how, "Results have fewer digits, so check that it still converges. It is mostly faster.", line
        )

    def apply(self, setting: Any) -> None:
        scene, names, region = self.scene, self._spellings, ExitStack()
        scene.set_options("trainer", **{names["short"]: True})
        scene.set_options("lightning", precision=f"{names['lightning']}-mixed")
        scene.set_options("accelerate", mixed_precision=names["short"])
        records: list[bool] = []
        """While the region is open: whether it began with gradients."""

        def leave() -> None:
            region.close()
            records.clear()

        def call_model(call: Function, model: torch.nn.Module) -> Any:
            if scene.framework is None and records != [torch.is_grad_enabled()]:
                leave()
                region.enter_context(torch.autocast("cuda", dtype=self._dtype))
                records.append(torch.is_grad_enabled())
            return call()

        scene.around_model.append(call_model)
        scene.before_backward.append(leave)
        scene.director.after_step = lambda: leave() if records == [False] else None
        wrap(torch.Tensor, "numpy", _widened)


def _widened(original: Function, tensor: torch.Tensor, **options: Any) -> Any:
    """NumPy has no bfloat16."""
    return original(tensor.float() if tensor.dtype == torch.bfloat16 else tensor, **options)
