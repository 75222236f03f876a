"""The terminal report of `memlint doctor`."""

from __future__ import annotations

import textwrap

from memlint.doctor.diagnosis import Diagnosis
from memlint.doctor.gpus import Gpu
from memlint.report.terminal import bold, printable
from memlint.sizes import size_text

_TEXT_WIDTH = 100
_TITLES = {
    "other-process": "Another process holds the card",
    "fragmentation": "The free memory is fragmented",
    "single-allocation": "One tensor is too large",
    "full": "The job fills the card",
    "host-memory": "Host memory ran out",
    "unknown": "The cause is not in the message",
}


def diagnosis(found: Diagnosis | None) -> str:
    if found is None:
        return "The log holds no out-of-memory error that memlint knows.\n\n"
    paragraphs = [textwrap.fill(each, _TEXT_WIDTH) for each in (found.explanation, " ".join(found.advice))]
    return "\n\n".join([bold(_TITLES[found.cause], "red"), *paragraphs]) + "\n\n"


def gpus(found: list[Gpu], reason: str | None) -> str:
    lines = [] if found else [f"No GPUs are listed: {reason}."]
    for gpu in found:
        usage = (
            "" if gpu.total is None or gpu.used is None else f": {size_text(gpu.used)} of {size_text(gpu.total)} in use"
        )
        lines.append(bold(f"GPU {gpu.index}, {printable(gpu.name)}{usage}"))
        for process in gpu.processes:
            used = "unknown" if process.used is None else size_text(process.used)
            lines.append(
                f"  {used:>10}  pid {process.pid}  "
                f"{printable(process.command or '(not visible from here)')[:_TEXT_WIDTH]}"
            )
    return "\n".join(lines) + "\n"
