"""fastai has optimizers of its own."""

from __future__ import annotations

from .fitting import Adapter


def install(adapter: Adapter) -> None:
    adapter.wrap_optimizer("fastai.optimizer:Optimizer.step", lambda optimizer: optimizer.state.values())
