"""What the virtual GPU needs of other libraries: one module for each, loaded when the script imports the library."""

from __future__ import annotations

import importlib
from functools import partial

from ..imports import when_imported
from . import flash_attn
from .fitting import Adapter, Setting

__all__ = ["Setting", "install"]
_LIBRARIES = (
    "accelerate",
    "bitsandbytes",
    "deepspeed",
    "diffusers",
    "fastai",
    "keras",
    "safetensors",
    "timm",
    "torchmetrics",
    "transformers",
    "triton",
)


def install(setting: Setting) -> None:
    for library in _LIBRARIES:
        when_imported(library, partial(_load, library, setting))
    flash_attn.prepare(setting)


def _load(library: str, setting: Setting, module: object) -> None:
    adapter = Adapter(library, str(getattr(module, "__version__", "")), setting)
    importlib.import_module(f".{library}", __name__).install(adapter)
