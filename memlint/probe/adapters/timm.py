"""`pretrained=True` without weights."""

from __future__ import annotations

from .fitting import Adapter


def install(adapter: Adapter) -> None:
    def keep_initial_weights(*args: object, **kwargs: object) -> None:
        adapter.tell("No checkpoint was read: the weights were made up from the model's configuration.")

    if adapter.request.estimate:
        for name in ("load_pretrained", "load_custom_pretrained"):
            adapter.wrap(f"timm.models._builder:{name}", keep_initial_weights)
        adapter.check()
