"""Runs a command and measures it."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

MEMLINT = (sys.executable, "-m", "memlint")


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float
    """The peak of its largest process."""


def measure(command: Sequence[str | Path], environment: Mapping[str, str] | None = None, repeats: int = 1) -> Cost:
    """The quickest of several runs."""
    return min(_once(command, environment or {}) for _ in range(repeats))


def _once(command: Sequence[str | Path], environment: Mapping[str, str]) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={**os.environ, **environment}
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"exit status {process.returncode}: {' '.join(map(str, command[:8]))}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)
