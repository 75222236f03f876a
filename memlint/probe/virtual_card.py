"""Answers what a script or a library asks about the GPU, and runs its multi-GPU wrappers on one CPU."""

from __future__ import annotations

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed

from . import internals
from .patching import Function, replace, returning, wrap
from .protocol import Request, launcher_number
from .tracker import Tracker
from .virtual_tensors import VirtualTensors, is_cuda

_ROOMY_CARD = 80 * 2**30
_DO_NOTHING = """empty_cache init ipc_collect manual_seed manual_seed_all reset_accumulated_memory_stats
    reset_max_memory_allocated reset_max_memory_cached reset_peak_memory_stats seed seed_all set_device set_device_index
    set_per_process_memory_fraction set_rng_state set_rng_state_all set_stream synchronize"""


class _Inert(nullcontext[None]):
    """A stream, an event, or a device as a context."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    record = synchronize = wait = wait_event = wait_stream = record_event = returning(None)
    is_capturing = returning(False)
    query = returning(True)
    elapsed_time = returning(1.0)


def install(tracker: Tracker, request: Request) -> None:
    internals.start_script_unscripted()
    tensors = VirtualTensors(tracker)
    tensors.install()
    _answer_queries(tracker, request, tensors.device)
    _run_wrappers_on_cpu(tracker)


def _answer_queries(tracker: Tracker, request: Request, device: torch.device) -> None:
    capacity, (major, minor) = request.capacity or _ROOMY_CARD, request.capability
    properties = SimpleNamespace(
        name=request.card_name, major=major, minor=minor, total_memory=capacity, multi_processor_count=80
    )
    answers: dict[str, object] = {
        **dict.fromkeys(_DO_NOTHING.split(), returning(None)),
        **dict.fromkeys(
            ("memory_allocated", "memory_reserved", "memory_cached"), lambda *args, **kwargs: tracker.allocated
        ),
        **dict.fromkeys(
            ("max_memory_allocated", "max_memory_reserved", "max_memory_cached"), lambda *args, **kwargs: tracker.peak
        ),
        **dict.fromkeys(
            ("mem_get_info", "get_memory_info"), lambda *args, **kwargs: (capacity - tracker.allocated, capacity)
        ),
        **dict.fromkeys(("current_device", "current_device_index"), returning(device.index)),
        **dict.fromkeys(("current_stream", "default_stream", "stream"), _Inert),
        **dict.fromkeys(("Stream", "Event", "device", "device_of", "device_index"), _Inert),
        "is_available": returning(True),
        "device_count": returning(launcher_number("LOCAL_WORLD_SIZE", 1)),
        "current_accelerator": returning(torch.device("cuda")),
        "get_device_name": returning(request.card_name),
        "get_device_capability": returning((major, minor)),
        "get_device_properties": returning(properties),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or major >= 8,
        "is_tf32_supported": returning(major >= 8),
        "is_current_stream_capturing": returning(False),
        "get_rng_state": lambda *args, **kwargs: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "memory_summary": returning(""),
        "memory_stats": lambda *args, **kwargs: {"allocated_bytes.all.current": tracker.allocated},
    }
    for namespace in filter(
        None, (torch.cuda, torch.cuda.memory, torch.cuda.random, getattr(torch, "accelerator", None))
    ):
        replace(namespace, **{name: answer for name, answer in answers.items() if hasattr(namespace, name)})
    replace(torch.cuda.nvtx, range_push=returning(0), range_pop=returning(0), mark=returning(None))
    replace(torch.version, cuda=torch.version.cuda or "12.8")
    internals.stub_cuda_start()
    internals.hide_devices_from_checkpoint(returning("cpu"))
    replace(torch, Generator=_cpu_generator(torch.Generator))
    wrap(torch.utils.data.DataLoader, "__init__", _without_pinning)


def _cpu_generator(original: Any) -> type:
    class Maker(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return original("cpu" if is_cuda(device) else device)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, original)

    return Maker("Generator", (), {})


def _without_pinning(original: Function, loader: Any, *args: Any, **kwargs: Any) -> None:
    original(loader, *args, **kwargs)
    loader.pin_memory = False


def _run_wrappers_on_cpu(tracker: Tracker) -> None:
    def single_device(parallel: Any, module: torch.nn.Module, *args: object, **kwargs: object) -> None:
        torch.nn.Module.__init__(parallel)
        parallel.module, parallel.device_ids = module.cuda(), [0]

    def forward(parallel: Any, /, *args: Any, **kwargs: Any) -> Any:
        moved = [each.cuda() if isinstance(each, torch.Tensor) else each for each in args]
        return parallel.module(*moved, **kwargs)

    def distributed(
        original: Function,
        parallel: Any,
        module: Any,
        device_ids: Any = None,
        output_device: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        with tracker.placing(True):  # its gradient buckets
            original(parallel, module, None, None, *args, **kwargs)

    def over_gloo(
        original: Function, backend: object = None, *args: Any, device_id: object = None, **kwargs: Any
    ) -> Any:
        return original("gloo", *args, **kwargs)

    replace(torch.nn.DataParallel, __init__=single_device, forward=forward)
    replace(
        torch.nn.parallel,
        data_parallel=lambda module, inputs, *args, **kwargs: (
            module(*inputs) if isinstance(inputs, tuple) else module(inputs)
        ),
    )
    wrap(torch.nn.parallel.DistributedDataParallel, "__init__", distributed)
    wrap(torch.distributed, "init_process_group", over_gloo)
    wrap(torch.distributed, "barrier", lambda original, *args, device_ids=None, **kwargs: original(*args, **kwargs))
