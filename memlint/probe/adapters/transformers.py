"""`from_pretrained` without weights, FlashAttention without its package, and names for what a model allocates."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ..patching import Function
from ..tracker import tensors_in
from . import flash_attn, weights
from .fitting import Adapter, arguments_of

_MODELS, _FLASH = "transformers.modeling_utils", "transformers.modeling_flash_attention_utils"
_LOSS, _CACHE = (None, "logits and loss"), (None, "key-value cache")
_NO_FILE = "made-up.bin"


def install(adapter: Adapter) -> None:
    if adapter.request.estimate:
        adapter.wrap(f"{_MODELS}:_get_resolved_checkpoint_files", lambda *args, **kwargs: ([_NO_FILE], None))
        adapter.wrap(f"{_MODELS}:_get_dtype", partial(_dtype, adapter), takes=["config", "state_dict", "hf_quantizer"])
        adapter.wrap(f"{_MODELS}:_get_device_map", partial(_device_map, adapter))
        loading = f"{_MODELS}:PreTrainedModel._load_pretrained_model"
        adapter.wrap(loading, partial(_load, adapter), takes=["model", "state_dict", "load_config"])
    adapter.wrap(f"{_MODELS}:PreTrainedModel._check_and_adjust_attn_implementation", partial(_attention, adapter))
    adapter.wrap(f"{_FLASH}:_lazy_imports", partial(_flash_functions, adapter))
    adapter.wrap(f"{_MODELS}:PreTrainedModel.__call__", partial(_call, adapter))
    adapter.wrap("transformers.cache_utils:Cache.update", partial(_update_cache, adapter))
    adapter.check_before("transformers.configuration_utils:PretrainedConfig.to_dict")


def _dtype(adapter: Adapter, original: Function, *args: Any, **kwargs: Any) -> Any:
    """Where the configuration names none, the checkpoint is taken to be in float32."""
    bound = arguments_of(original, args, kwargs)
    weights.unquantised(adapter, bound.arguments.get("hf_quantizer"))
    bound.arguments["state_dict"] = bound.arguments["state_dict"] or {"weight": torch.zeros(1)}
    return original(*bound.args, **bound.kwargs)


def _device_map(adapter: Adapter, original: Function, *args: Any, **kwargs: Any) -> Any:
    """How much memory this machine has says nothing about the one that will train."""
    found = {name: "cpu" if place == "disk" else place for name, place in original(*args, **kwargs).items()}
    if "cpu" in found.values() and len(set(found.values())) > 1:
        adapter.tell("`device_map` leaves a part of the model on the CPU, which is slow, and cannot be trained there.")
    return found


def _load(adapter: Adapter, original: Function, *args: Any, **kwargs: Any) -> Any:
    bound = arguments_of(original, args, kwargs)
    given = bound.arguments
    if given["state_dict"] is None and given["checkpoint_files"][:1] == [_NO_FILE]:
        model = given["model"]
        given["state_dict"] = weights.made_up(adapter, model, given["load_config"].dtype, model.all_tied_weights_keys)
    return original(*bound.args, **bound.kwargs)


def _attention(adapter: Adapter, original: Function, model: Any, attn_implementation: Any, **kwargs: Any) -> Any:
    if "flash" not in (attn_implementation or "") or not model._supports_flash_attn:
        return original(model, attn_implementation, **kwargs)
    flash_attn.check_card(adapter)
    return "flash_attention_2"


def _flash_functions(adapter: Adapter, original: Function, *args: Any, **kwargs: Any) -> Any:
    module = original.__globals__
    kernels = flash_attn.FlashAttention(adapter.kernels)
    return kernels.flash_attn_func, kernels.flash_attn_varlen_func, None, module["_pad_input"], module["_unpad_input"]


def _call(adapter: Adapter, original: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What a language model allocates outside its body is its logits and what the loss makes of them."""
    if not model.can_generate() or (head := model.get_output_embeddings()) is None:
        return original(model, *args, **kwargs)
    adapter.tracker.layer_names[model] = adapter.tracker.layer_names[head] = _LOSS
    return original(model, *args, **kwargs)


def _update_cache(adapter: Adapter, original: Function, *args: Any, **kwargs: Any) -> Any:
    with adapter.tracker.attributing(_CACHE):
        result = original(*args, **kwargs)
    adapter.tracker.label(tensors_in([result]), "activations", _CACHE)
    return result
