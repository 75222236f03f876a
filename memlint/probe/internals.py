"""Every use of torch's private interfaces, so that a new release needs a look at this file only."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
import torch._dynamo  # every optimizer imports it, and it indexes the functions that the probe then replaces
import torch.utils._device
import torch.utils._python_dispatch
import torch.utils._pytree
import torch.utils.data._utils.worker
import torch.utils.data.dataloader
import torch.utils.flop_counter  # it warns of a missing Triton if it is first imported on the virtual GPU

from .patching import Function, replace, wrap

DispatchMode: Any = torch.utils._python_dispatch.TorchDispatchMode
LoaderIterator: Any = torch.utils.data.dataloader._BaseDataLoaderIter
DeviceContext: Any = torch.utils._device.DeviceContext
LOADER_WORKER = torch.utils.data._utils.worker
FUNCTIONS: Any = torch._VF
RELEASE = tuple(int(each) for each in torch.__version__.split(".")[:2])
THREAD_ENTRY = "_bootstrap_inner"
MODULE_CALL = "_call_impl"
MODULE_TABLES = ("_modules", "_buffers", "_parameters")
LIST_OF_WRAPPED_WEIGHTS = "_module_parameters"
"""Of `DistributedDataParallel`."""
MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
SPAWNING, DATA_PARALLEL = (
    sys.modules[f"torch.{each}"] for each in ("multiprocessing.spawn", "nn.parallel.data_parallel")
)
SEEDS_A_SHARD = "run_dtensor_rng_op"
"""It moves CUDA's generator on by its first two arguments, around the operation that follows them."""
PICKLES_A_TENSOR = "_reduce_ex_internal"
REBUILDS_BUCKETS = "_rebuild_buckets"
_FSDP1, _FSDP2 = "torch.distributed.fsdp._", "torch.distributed.fsdp._fully_shard._fsdp_param_group:FSDPParamGroup"
FSDP_GATHERS = (f"{_FSDP1}flat_param:FlatParamHandle.unshard", f"{_FSDP2}.unshard", f"{_FSDP2}.wait_for_unshard")
FSDP_REDUCES = (f"{_FSDP1}runtime_utils:_reduce_grad", f"{_FSDP2}.post_backward")
_C: Any = torch._C


def storage_of(tensor: torch.Tensor) -> Any:
    """Of a sparse tensor's values. None for wrappers that own no memory, and for a lazy layer's unused weights."""
    try:
        return dense_parts(tensor)[0].untyped_storage()
    except (RuntimeError, ValueError):
        return None


def hooks_of(tensor: torch.Tensor) -> dict[int, Any] | None:
    with torch._C.DisableTorchFunction():
        hooks: dict[int, Any] | None = tensor._backward_hooks
    return hooks


def dense_parts(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    if type(tensor) is not torch.Tensor and is_wrapper(type(tensor)):
        wrapper: Any = tensor
        inner = (getattr(wrapper, each) for each in wrapper.__tensor_flatten__()[0])
        return tuple(part for each in inner if isinstance(each, torch.Tensor) for part in dense_parts(each))
    layout = tensor.layout
    if layout is torch.strided:
        return (tensor,)
    with untracked():
        if layout is torch.sparse_coo:
            return tensor._values(), tensor._indices()
        if layout is torch.sparse_csr:
            return tensor.detach().values(), tensor.crow_indices(), tensor.col_indices()
    return (tensor,)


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
    return None if node is None else number_of(node)


def number_of(node: Any) -> int:
    return int(node._sequence_nr())


def shape_of_result(node: Any) -> tuple[int, ...]:
    return tuple(node._input_metadata[0].shape)


def settings_of_loss(node: Any) -> tuple[str, bool]:
    """Its reduction, and whether it weighs its classes. Nothing is unpacked, as that may recompute a checkpoint."""
    return ("none", "mean", "sum")[node._saved_reduction], getattr(node._raw_saved_weight, "data", None) is not None


def ignored_index_of(node: Any) -> int:
    """Of a loss's graph node, which gives it without its sign."""
    return int((node._saved_ignore_index + 2**63) % 2**64 - 2**63)


def untracked() -> AbstractContextManager[object]:
    manager: AbstractContextManager[object] = _C._DisableTorchDispatch()
    return manager


def without_modes() -> AbstractContextManager[object]:
    disable: Any = torch.utils._python_dispatch._disable_current_modes
    manager: AbstractContextManager[object] = disable()
    return manager


def enter_in_this_thread(mode: object) -> None:
    """A mode's own `__enter__` keeps flags for the whole process."""
    _C._push_on_torch_dispatch_stack(mode)


def leave_in_this_thread() -> None:
    _C._pop_torch_dispatch_stack(None)


def is_higher_order(operation: object) -> bool:
    return isinstance(operation, torch._ops.HigherOrderOperator)


@functools.cache
def name_of(operation: Any) -> str:
    return str(getattr(operation, "overloadpacket", operation).__name__)


def arrives_undecomposed(operation: Any) -> bool:
    """Under `inference_mode`, a composite operation reaches a mode whole, which would hide its temporaries."""
    return torch.is_inference_mode_enabled() and _is_composite(operation)


@functools.cache
def _is_composite(operation: Any) -> bool:
    has_kernel = functools.partial(_C._dispatch_has_kernel_for_dispatch_key, operation.name())
    is_aten = getattr(operation, "namespace", None) == "aten" and _C._dispatch_has_kernel(operation.name())
    return bool(is_aten and has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"))


def decomposed(operation: Any, *args: Any, **kwargs: Any) -> Any:
    """By torch's own kernel; `decompose` may pick one that was written for the compiler."""
    return operation._op_dk(_C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def has_cuda_autocast(name: str) -> bool:
    return bool(_C._dispatch_has_kernel(f"aten::{name}")) and bool(
        _C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "AutocastCUDA")
    )


def cast_on_cpu_only() -> list[str]:
    names = _C._dispatch_get_registrations_for_dispatch_key("AutocastCPU")
    in_aten = [each.removeprefix("aten::") for each in names if each.startswith("aten::")]
    return [each for each in in_aten if not has_cuda_autocast(each)]


def softmax_to_float32(name: str, tensor: torch.Tensor, dim: int) -> Any:
    return getattr(torch.ops.aten, f"_{name}")(tensor, dim, True)


def as_if_compiled(model: torch.nn.Module) -> Any:
    """The wrapper that `torch.compile` returns, around a model that runs as it is."""
    return torch._dynamo.disable(model)  # type: ignore[no-untyped-call]


def fetch(loader: Any, indices: list[int]) -> Any:
    kind: Any = torch.utils.data.dataloader._DatasetKind
    return kind.create_fetcher(kind.Map, loader.dataset, True, loader.collate_fn, False).fetch(indices)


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


def stub_cuda_start(configure_allocator: Function) -> None:
    replace(torch.cuda, _lazy_init=lambda: None, _lazy_call=lambda *args, **kwargs: None)
    replace(torch.cuda.memory, _set_allocator_settings=configure_allocator)
    replace(_C, _cuda_clearCublasWorkspaces=lambda: None, _accelerator_setAllocatorSettings=configure_allocator)


def start_script_unscripted() -> None:
    """TorchScript cannot compile the functions that the virtual GPU replaces."""
    state: Any = torch.jit._state
    state.disable()


def allow_on_lazy_weights(*methods: Function) -> None:
    """A lazy layer's weights refuse every method that is not on a list, which torch made before any was replaced."""
    parameter: Any = torch.nn.parameter
    parameter.UninitializedTensorMixin._allowed_methods += methods


def fake_store() -> Any:
    """Its module registers the fake backend."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    return FakeStore()


def has_communication_hook(parallel: Any) -> bool:
    return bool(parallel._comm_hooks)


def copy_without_streams() -> None:
    """For `DataParallel`, which would ask the driver for one on each card."""
    replace(sys.modules["torch.nn.parallel._functions"], _get_stream=lambda device: None)


def with_tensors_mapped(function: Function, values: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, values)


def with_leaves_mapped(function: Function, values: Any) -> Any:
    return torch.utils._pytree.tree_map(function, values)


def leaves_of(values: Any) -> list[Any]:
    return torch.utils._pytree.tree_leaves(values)


def is_wrapper(kind: type) -> bool:
    """A subclass such as `DTensor`, whose operations come down to those of the plain tensors inside it."""
    return hasattr(kind, "__tensor_flatten__")


def is_faking() -> bool:
    """As when `DTensor` works out the shape of a result."""
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.FAKE) is not None


def pick_cuda_as_accelerator() -> None:
    replace(_C, _get_accelerator=lambda: torch.device("cuda"))


def wrap_unpickling(wrapper: Function) -> None:
    wrap(torch._utils, "_rebuild_tensor", wrapper)


def weights_of(module: torch.nn.Module, *, recurse: bool = True) -> Iterator[torch.nn.Parameter]:
    """A class may give `parameters` and `named_parameters` another meaning, as those for meta-learning do."""
    return (each for _, each in torch.nn.Module.named_parameters(module, recurse=recurse))
