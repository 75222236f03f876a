"""Every use of torch's private interfaces, so that a new release needs a look at this file only."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
import torch._dynamo  # every optimizer imports it, and it indexes the functions that the probe then replaces
import torch.utils._device
import torch.utils._python_dispatch
import torch.utils.data.dataloader

from .patching import Function, replace, wrap

DispatchMode: Any = torch.utils._python_dispatch.TorchDispatchMode
LoaderIterator: Any = torch.utils.data.dataloader._BaseDataLoaderIter
DeviceContext: Any = torch.utils._device.DeviceContext
MODULE_CALL = "_call_impl"
MODULE_TABLES = ("_modules", "_buffers")
MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_C: Any = torch._C


def storage_of(tensor: torch.Tensor) -> Any:
    """None for sparse tensors, for wrappers that own no memory, and for a lazy layer's weights before its first use."""
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        return None


def key_of(storage: Any) -> int:
    return int(storage._cdata)


def real_device(tensor: torch.Tensor) -> torch.device:
    """Also where the virtual GPU answers for `tensor.device`."""
    device: torch.device = _tensor_base().device.__get__(tensor)
    return device


def _tensor_base() -> Any:
    return getattr(_C, "TensorBase", None) or _C._TensorBase


def is_in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def newest_node_number() -> int:
    """Of the graph node of the operation that is being dispatched."""
    return int(_C._autograd._get_sequence_nr()) - 1


def running_node_number() -> int | None:
    """Of the graph node whose backward is running."""
    node = _C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


def untracked() -> AbstractContextManager[object]:
    manager: AbstractContextManager[object] = _C._DisableTorchDispatch()
    return manager


def without_cpu_autocast() -> AbstractContextManager[object]:
    manager: AbstractContextManager[object] = _C._ExcludeDispatchKeyGuard(_C.DispatchKeySet(_C.DispatchKey.AutocastCPU))
    return manager


def factory_names() -> list[str]:
    """Call this before any of them is replaced: torch caches the originals."""
    constructors: Any = torch.utils._device._device_constructors
    by_name = {each.__name__: each for each in constructors()}
    return [name for name, each in by_name.items() if getattr(torch, name, None) is each]


def schema_of(operation: Any) -> Any:
    return operation._schema


def math_attention(*args: Any, **kwargs: Any) -> torch.Tensor:
    output: torch.Tensor = torch._scaled_dot_product_attention_math(*args, **kwargs)[0]
    return output


def saved_tensors(node: Any) -> Iterator[torch.Tensor]:
    """What a graph node still holds. Unpack hooks are not run, as they may recompute a checkpoint."""
    kind: type = type(node)
    for name in _saved_names(kind):
        with suppress(RuntimeError):
            saved = getattr(node, name)
            for each in saved if isinstance(saved, tuple) else (saved,):
                if isinstance(
                    data := each.data if name.startswith("_raw") and each is not None else each, torch.Tensor
                ):
                    yield data


@functools.cache
def _saved_names(kind: type) -> list[str]:
    if hasattr(_C._autograd.SavedTensor, "data"):
        return [name for name in dir(kind) if name.startswith("_raw_saved_")]
    return [
        name.replace("_raw", "").replace("_saved_tensors", "saved_tensors")
        for name in dir(kind)
        if name.startswith("_raw_saved_")
    ]


def keep_dynamo_out(mode: type) -> None:
    """Dispatch modes are wrapped in a guard against compilation, whose first use imports all of dynamo."""
    replace(mode, _should_skip_dynamo=classmethod(lambda cls: False))


def hide_devices_from_checkpoint(wrapper: Function) -> None:
    """Checkpointing would save the CUDA generator's state, and compare devices between its two passes."""
    import torch.utils.checkpoint as checkpoint

    wrap(checkpoint, "_infer_device_type", wrapper)


def stub_cuda_start() -> None:
    replace(torch.cuda, _lazy_init=lambda: None, _lazy_call=lambda *args, **kwargs: None)
    replace(_C, _cuda_clearCublasWorkspaces=lambda: None)


def start_script_unscripted() -> None:
    """TorchScript cannot compile the functions that the virtual GPU replaces."""
    state: Any = torch.jit._state
    state.disable()


def allow_on_lazy_weights(*methods: Function) -> None:
    """A lazy layer's weights refuse every method that is not on a list, which torch made before any was replaced."""
    parameter: Any = torch.nn.parameter
    parameter.UninitializedTensorMixin._allowed_methods += methods
