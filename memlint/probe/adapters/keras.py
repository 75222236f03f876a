"""Keras on torch has optimizers of its own."""

from __future__ import annotations

from .fitting import Adapter


def install(adapter: Adapter) -> None:
    adapter.wrap_optimizer(
        "keras.src.optimizers.base_optimizer:BaseOptimizer.apply",
        lambda optimizer: (each.value for each in optimizer.variables),
    )
