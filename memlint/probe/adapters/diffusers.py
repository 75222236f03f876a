"""`from_pretrained` without weights."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ..patching import Function, returning
from . import weights
from .fitting import Adapter, arguments_of

_MODELS = "diffusers.models.modeling_utils"


def install(adapter: Adapter) -> None:
    if not adapter.request.estimate:
        return
    adapter.wrap(f"{_MODELS}:_fetch_index_file", returning(None))
    adapter.wrap(f"{_MODELS}:_get_model_file", lambda *args, **kwargs: {})  # a dict passes for a file that was read
    loading = f"{_MODELS}:ModelMixin._load_pretrained_model"
    adapter.wrap(loading, partial(_load, adapter), takes=["model", "state_dict", "loaded_keys"])
    adapter.wrap("diffusers.pipelines.pipeline_utils:snapshot_download", _download)
    adapter.check_before("diffusers.configuration_utils:ConfigMixin.register_to_config")


def _load(adapter: Adapter, original: Function, *args: Any, **kwargs: Any) -> Any:
    bound = arguments_of(original, args, kwargs)
    given = bound.arguments
    if (quantizer := given.get("hf_quantizer")) is not None:
        weights.unquantised(adapter, quantizer)
    given["state_dict"] = weights.made_up(adapter, given["model"], given.get("dtype") or torch.float32)
    given["loaded_keys"] = list(given["state_dict"])
    return original(*bound.args, **bound.kwargs)


def _download(original: Function, *args: Any, ignore_patterns: Any = None, **kwargs: Any) -> Any:
    return original(*args, ignore_patterns=[*(ignore_patterns or ()), *weights.WEIGHT_FILES], **kwargs)
