"""Which kind of out-of-memory error it was, with the arithmetic that shows it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import BinaryIO

from memlint.doctor import log
from memlint.doctor.messages import Failure, read_failure
from memlint.sizes import GIB, size_text

_LARGEST_CONTEXT = GIB
"""What a process may hold beside torch's allocator."""
_SHARE_OF_OTHERS = 0.1
_SHARE_OF_CACHE = 0.1
_SHARE_OF_ONE_TENSOR = 0.25
_MOST_STRETCHES_AFTER_A_MATCH = 4

_LOOK_FOR_LEAK = (
    "If it fails after some steps, or in validation, tensors are being kept: `memlint check` and `memlint run "
    "SCRIPT` find the line."
)
_SHRINK = (
    "If it fails on the first steps, the job is too large: `memlint estimate --gpu SIZE SCRIPT` gives the "
    "largest batch and a remedy."
)
_WITHOUT_FIGURES = {
    "tensorflow": (
        "TensorFlow takes the whole card at start, so a second process fails: end the other one, or set "
        "TF_FORCE_GPU_ALLOW_GROWTH=true. Otherwise lower the batch size."
    ),
    "caffe": (
        "Lower `batch_size` in the prototxt, for the test phase too, and raise `iter_size` to keep the effective batch."
    ),
    "matlab": "Lower `MiniBatchSize`, clear unused `gpuArray` variables, or reset the card with `gpuDevice(1)`.",
}


@dataclass(frozen=True)
class Diagnosis:
    """Its fields are those of the JSON output."""

    framework: str
    cause: str
    requested: int | None
    capacity: int | None
    allocated: int | None
    explanation: str
    advice: list[str]


def diagnose_log(stream: BinaryIO) -> tuple[Diagnosis | None, list[str]]:
    """Also gives the files that the tracebacks around the error name."""
    first: tuple[Failure, str] | None = None
    stretches_left = _MOST_STRETCHES_AFTER_A_MATCH
    for text in log.suspects(stream):
        failure = read_failure(text)
        if failure is not None and (first is None or failure.requested is not None):
            first = failure, text
        stretches_left -= first is not None
        if first is not None and (first[0].requested is not None or not stretches_left):
            break
    return (diagnose(first[0]), log.traceback_files(first[1])) if first else (None, [])


def diagnose(failure: Failure) -> Diagnosis:
    cause, explanation, advice = _on_host(failure) if failure.is_on_host else _on_device(failure)
    return Diagnosis(
        failure.framework, cause, failure.requested, failure.capacity, failure.allocated, explanation, advice
    )


def _on_host(failure: Failure) -> tuple[str, str, list[str]]:
    asked = f" when {size_text(failure.requested)} was asked for" if failure.requested else ""
    advice = (
        "Load samples as they are needed, and use fewer loader workers. If the size is absurd, check the shapes "
        "on the failing line."
    )
    return "host-memory", f"The computer's main memory ran out{asked}, not the GPU's.", [advice]


def _on_device(failure: Failure) -> tuple[str, str, list[str]]:
    requested, capacity, allocated = failure.requested, failure.capacity, failure.allocated
    if not capacity or requested is None or allocated is None:
        return _without_figures(failure)
    asked, total, held = map(size_text, (requested, capacity, allocated))
    cached, free = failure.cached or 0, failure.free or 0
    # In a container this process is listed among the others, so they are found by subtraction.
    others = (
        0
        if failure.free is None
        else capacity - free - (failure.own or allocated + cached + min(_LARGEST_CONTEXT, capacity // 4))
    )
    if others >= _SHARE_OF_OTHERS * capacity and others + free + cached >= requested:
        explanation = (
            f"Of the card's {total}, this job's tensors take {held} and {size_text(free)} is free, so other "
            f"processes hold about {size_text(others)}."
        )
        return (
            "other-process",
            explanation,
            [
                "End the process that you no longer need, such as an old run or a notebook's kernel, or pick "
                "another card with CUDA_VISIBLE_DEVICES."
            ],
        )
    if cached >= _SHARE_OF_CACHE * capacity and cached + free >= requested:
        explanation = (
            f"{size_text(cached)} is reserved but unused, and {size_text(free)} is free. That would hold the "
            f"{asked} asked for, but not in one piece."
        )
        return (
            "fragmentation",
            explanation,
            [
                "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. If batches vary in shape, pad them to a "
                "few fixed sizes."
            ],
        )
    if requested >= _SHARE_OF_ONE_TENSOR * capacity:
        explanation = f"One tensor needs {asked}, which is {requested / capacity:.0%} of the card's {total}."
        return (
            "single-allocation",
            explanation,
            [
                "Check the shapes on the traceback's last line for an unintended broadcast or a whole data set "
                "in one batch. If they are right, compute it in chunks."
            ],
        )
    spilled = " The driver had already spilled into main memory." * (allocated > capacity)
    limit = "that Metal allows" if failure.is_mps else "on the card"
    return (
        "full",
        f"This job's own tensors take {held} of the {total} {limit}, which leaves no room for {asked} more.{spilled}",
        [_LOOK_FOR_LEAK, _SHRINK],
    )


def _without_figures(failure: Failure) -> tuple[str, str, list[str]]:
    own = _WITHOUT_FIGURES.get(failure.framework)
    advice = [own] if own else ["First see whether another process holds the card.", _LOOK_FOR_LEAK, _SHRINK]
    if failure.requested is not None and failure.requested >= 4 * GIB:
        explanation = f"One tensor needs {size_text(failure.requested)}."
        return (
            "single-allocation",
            explanation,
            ["Lower the batch size, or check the shape in the message for an unintended broadcast."],
        )
    asked = f" {size_text(failure.requested)} was asked for, but" if failure.requested else ""
    return (
        "unknown",
        f"The GPU ran out of memory.{asked} {'the' if asked else 'The'} message does not say what held the rest.",
        advice,
    )
