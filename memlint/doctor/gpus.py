"""This machine's GPUs and their processes, through NVML. Nothing here ends a process."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memlint.masking import masked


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
    gpus: list[Gpu] = []
    refusals: list[str] = []
    try:
        nvml.nvmlInit()
        try:
            for index in range(nvml.nvmlDeviceGetCount()):
                try:
                    gpus.append(_gpu(nvml, index))
                except nvml.NVMLError as error:  # as under a Slurm cgroup, or when it has fallen off the bus
                    refusals.append(str(error))
        finally:
            nvml.nvmlShutdown()
    except (nvml.NVMLError, getattr(nvml, "NVMLLibraryMismatchError", nvml.NVMLError)) as error:
        return [], f"no NVIDIA driver answers ({error})"
    return gpus, None if gpus else f"none of them answers ({refusals[0]})" if refusals else "the driver reports none"


def _gpu(nvml: Any, index: int) -> Gpu:
    handle = nvml.nvmlDeviceGetHandleByIndex(index)

    def ask(query: str, default: Any) -> Any:
        """Not every card answers every query, and older releases of the library lack some."""
        try:
            return getattr(nvml, f"nvmlDeviceGet{query}")(handle)
        except (nvml.NVMLError, AttributeError):
            return default

    memory, name = ask("MemoryInfo", None), ask("Name", "unknown")
    total, used = (memory.total, memory.used) if memory else (None, None)
    found = [*ask("GraphicsRunningProcesses", []), *ask("ComputeRunningProcesses", [])]
    running: dict[int, int | None] = {each.pid: each.usedGpuMemory for each in found}
    processes = [
        Process(pid, size, _command(pid)) for pid, size in sorted(running.items(), key=lambda entry: -(entry[1] or 0))
    ]
    return Gpu(index, name.decode() if isinstance(name, bytes) else name, total, used, processes)


def _command(pid: int) -> str | None:
    try:
        words = Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").split("\0")
    except OSError:
        return None
    return masked(" ".join(words), words).strip() or None
