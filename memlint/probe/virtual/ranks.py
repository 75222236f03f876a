"""A job of several processes. For an estimate, one process plays rank 0 on torch's fake process group."""

from __future__ import annotations

import os
import subprocess
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed
import torch.multiprocessing

from .. import internals
from ..channel import Channel
from ..patching import Function, returning, wrap, wrap_on_import
from ..protocol import Request, launcher_number
from ..trace import Ranked


def install(request: Request, channel: Channel) -> None:
    if not torch.distributed.is_available():
        return
    for owner in (torch.distributed, torch.distributed.distributed_c10d):
        wrap(owner, "init_process_group", _fake_group if request.estimate else _over_gloo)
        wrap(owner, "new_group", _like_the_world)
        wrap(owner, "barrier", lambda original, *args, device_ids=None, **kwargs: original(*args, **kwargs))
    if not request.estimate:
        return
    if request.is_one_of_ranks and "WORLD_SIZE" not in os.environ:
        os.environ.update(_as_rank_zero(request.gpus, request.gpus))
    for owner in (torch.multiprocessing, internals.SPAWNING):
        for name in ("spawn", "start_processes"):
            wrap(owner, name, partial(_spawn_rank_zero, channel))
    wrap_on_import("torch.distributed.launcher.api:launch_agent", _launch_rank_zero)


def _as_rank_zero(on_this_machine: int, in_all: int) -> dict[str, str]:
    """The variables that torchrun sets."""
    numbers = {"LOCAL_WORLD_SIZE": on_this_machine, "WORLD_SIZE": in_all, "MASTER_PORT": 29500}
    numbers |= dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), 0)
    return {"MASTER_ADDR": "127.0.0.1", **{name: str(each) for name, each in numbers.items()}}


def _over_gloo(original: Function, backend: object = None, *args: Any, device_id: object = None, **kwargs: Any) -> Any:
    return original("gloo", *args, **kwargs)


def _like_the_world(original: Function, ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
    """With its backend, whichever the script names."""
    return original(ranks, **{name: each for name, each in kwargs.items() if name in ("timeout", "group_desc")})


def _fake_group(
    original: Function,
    backend: object = None,
    init_method: object = None,
    timeout: object = None,
    world_size: int = -1,
    *args: Any,
    **kwargs: Any,
) -> Any:
    size = world_size if world_size > 0 else launcher_number("WORLD_SIZE", 1)
    return original("fake", store=internals.fake_store(), rank=0, world_size=size)


def _spawn_rank_zero(
    channel: Channel, original: Function, fn: Function, args: Any = (), nprocs: int = 1, *rest: Any, **kwargs: Any
) -> Any:
    os.environ.setdefault("LOCAL_WORLD_SIZE", str(nprocs))
    channel.send(Ranked(0, nprocs))
    fn(0, *args)
    return SimpleNamespace(join=returning(True), pids=returning([]), processes=[])


def _launch_rank_zero(original: Function, config: Any, entrypoint: Any, args: list[Any], **kwargs: Any) -> Any:
    ranks = _as_rank_zero(config.nproc_per_node, config.nproc_per_node * config.max_nodes)
    os.environ.update(ranks, TORCHELASTIC_RUN_ID="none")
    if callable(entrypoint):
        return {0: entrypoint(*args)}
    words = [str(each).replace("${local_rank}", "0") for each in args]
    if status := subprocess.call([entrypoint, *words]):
        raise SystemExit(status)
    return {0: None}
