"""This machine's GPUs and their processes, through NVML. Nothing here ends a process."""

from __future__ import annotations

import importlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Process:
    pid: int
    used: int | None
    """None on Windows, where the driver does not say."""
    command: str | None
    """None where the process is out of sight, as from inside a container."""


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    total: int | None
    used: int | None
    processes: list[Process]


def list_gpus() -> tuple[list[Gpu], str | None]:
    """Also gives the reason, where none can be listed."""
    try:
        nvml: Any = importlib.import_module("pynvml")
    except ImportError:
        return [], "listing them needs `pip install nvidia-ml-py`"
    try:
        nvml.nvmlInit()
        try:
            gpus = [_gpu(nvml, index) for index in range(nvml.nvmlDeviceGetCount())]
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        return [], f"no NVIDIA driver answers ({error})"
    return gpus, None if gpus else "the driver reports none"


def _gpu(nvml: Any, index: int) -> Gpu:
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    total = used = None
    running: dict[int, int | None] = {}
    with suppress(nvml.NVMLError):  # cards that share the system's memory do not say
        memory = nvml.nvmlDeviceGetMemoryInfo(handle)
        total, used = memory.total, memory.used
    for query in (nvml.nvmlDeviceGetGraphicsRunningProcesses, nvml.nvmlDeviceGetComputeRunningProcesses):
        with suppress(nvml.NVMLError):
            running |= {each.pid: each.usedGpuMemory for each in query(handle)}
    name = nvml.nvmlDeviceGetName(handle)
    processes = [
        Process(pid, size, _command(pid)) for pid, size in sorted(running.items(), key=lambda entry: -(entry[1] or 0))
    ]
    return Gpu(index, name.decode() if isinstance(name, bytes) else name, total, used, processes)


def _command(pid: int) -> str | None:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace").strip() or None
    except OSError:
        return None
