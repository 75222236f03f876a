"""Carries the growth that an estimate's few steps show on to the end of the real loops."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from memlint.runtime.allocator import least_capacity
from memlint.runtime.cards import CONTEXT_LOW, Card
from memlint.runtime.history import History
from memlint.runtime.pairing import LEAST_DEVICE_BYTES
from memlint.runtime.recording import Line, Pass, Recording, Sample
from memlint.runtime.slopes import Slope, of_whole_loop, slopes, steps_until_full

_EPOCHS_OF_A_JOB = 100
_STEPS_OF_A_JOB = 100_000
"""A trace does not show how long the job runs. The second is for a loop without a length."""


@dataclass(frozen=True)
class Growth:
    per_step: int
    line: Line | None
    """Of the loop."""
    in_one_pass: int
    """What the rest of the loop adds to the traced peak."""
    in_whole_job: int
    steps_until_oom: int | None
    fills_card: bool
    """Before the job ends."""


def may_grow(recording: Recording) -> bool:
    """Three steps are a hint only: batches may get longer by chance, or fill a short window."""
    latest = ([each.allocated for each in current.samples[1:]][-3:] for current in recording.passes.values())
    return any(len(each) == 3 and min(each[1] - each[0], each[2] - each[1]) >= LEAST_DEVICE_BYTES for each in latest)


def worst_growth(recording: Recording, card: Card | None) -> Growth | None:
    growing = [
        of_whole_loop(each)
        for each in slopes(recording)
        if each.per_step.device_bytes >= LEAST_DEVICE_BYTES and not each.is_bounded and _goes_on(recording, each.during)
    ]
    if not growing or (history := History.of(recording)) is None:
        return None
    overhead = CONTEXT_LOW + least_capacity(history.requests()) - recording.facts["peak"]
    found = [_carried_on(recording, each, card.usable - overhead if card else None) for each in growing]
    worst = min(found, key=lambda each: (not each.fills_card, each.steps_until_oom or float("inf"), -each.per_step))
    return replace(
        worst,
        in_one_pass=max(each.in_one_pass for each in found),
        in_whole_job=max(each.in_whole_job for each in found),
    )


def _goes_on(recording: Recording, current: Pass) -> bool:
    """A loop without a loader is not cut. Unless it was stopped, the trace holds all of it."""
    if current.counted_by == "loader":
        return True
    is_last = current is list(recording.passes.values())[-1]
    return recording.outcome == "stopped" and (current.trains or is_last)


def _carried_on(recording: Recording, slope: Slope, room: int | None) -> Growth:
    """`room` is what the card offers to tensors."""
    current, rate, peak = slope.during, slope.per_step.device_bytes, recording.facts["peak"]
    traced = len(current.samples) - 1
    top = peak if _outlives_loop(recording, slope) else _peak_of_last_step(recording, current)
    total = current.length * _epochs(recording, slope) if current.length else _STEPS_OF_A_JOB
    in_one_pass, in_whole_job = (
        max(0, round(top + rate * max(0, steps - traced) - peak)) for steps in (current.length or 0, total)
    )
    steps = None
    if room is not None and top - rate * traced < room:  # otherwise the job is too large without any growth
        steps = steps_until_full(slope, room + current.samples[-1].peak - top)
    return Growth(round(rate), current.line, in_one_pass, in_whole_job, steps, steps is not None and steps <= total)


def _epochs(recording: Recording, slope: Slope) -> int:
    """Over how many passes of its loop it goes on growing."""
    if not slope.survives_epoch:
        return 1
    seen = sum(each.loop == slope.during.loop for each in recording.passes.values())
    return seen if recording.outcome == "finished" else _EPOCHS_OF_A_JOB


def _outlives_loop(recording: Recording, slope: Slope) -> bool:
    """Then it lies under the other loops' peaks too. What evaluation lets go of never meets training's."""

    def held(sample: Sample) -> float:
        return sum(each.device_bytes for name, each in sample.holders.items() if name.endswith(f":{slope.holder}"))

    return slope.holder is None or any(
        earlier.loop == slope.during.loop and held(later.samples[0]) >= held(earlier.samples[-1]) > 0
        for earlier, later in pairwise(each for each in recording.passes.values() if each.samples)
    )


def _peak_of_last_step(recording: Recording, current: Pass) -> int:
    before, after = current.samples[-2:]
    blocks, events = recording.facts["blocks"], recording.facts["history"][before.event : after.event]
    changes = (blocks[each - 1][0] if each > 0 else -blocks[-each - 1][0] for each in events)
    return int(max(accumulate(changes, initial=before.allocated)))
