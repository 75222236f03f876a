"""Runs torch's wrappers for several GPUs on one CPU."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed

from ..patching import Function, replace, wrap
from ..tracker import Tracker
from .tensors import VirtualTensors


def install(tracker: Tracker, tensors: VirtualTensors) -> None:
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
        with tracker.placing(tensors.current_card):  # its gradient buckets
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
