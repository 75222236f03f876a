"""Finds steady growth in the samples, and works out when it fills the card."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from memlint.runtime.recording import Pass, Recording, Stack, Weight

WARM_UP = 2
FEWEST_RISES = 3
FEWEST_SAMPLES = WARM_UP + FEWEST_RISES + 1


@dataclass(frozen=True, eq=False)
class Slope:
    holder: str | None
    """None where memory grows, but no variable in view leads to it."""
    per_step: Weight
    stacks: frozenset[Stack]
    """Where it is added to."""
    during: Pass
    survives_epoch: bool
    is_bounded: bool


def slopes(recording: Recording) -> list[Slope]:
    """The steepest of each holder in each loop, the costliest first."""
    found: dict[tuple[str | None, int], Slope] = {}
    for each in sorted(_all_slopes(recording), key=lambda each: (each.per_step, each.survives_epoch)):
        found[each.holder, each.during.loop] = each
    explained = {each.during.loop for each in found.values() if each.per_step.device_bytes}
    for current in recording.passes.values():
        series = [each.allocated for each in current.samples[WARM_UP:]]
        if current.loop not in explained and current.counted_by != "forward" and _rises_steadily(series):
            rate = (series[-1] - series[0]) / (len(series) - 1)
            found["", current.loop] = Slope(None, Weight(rate), frozenset(), current, False, False)
    return sorted(found.values(), key=lambda each: each.per_step, reverse=True)


def _all_slopes(recording: Recording) -> Iterator[Slope]:
    for current in recording.passes.values():
        for name in current.samples[-1].holders if current.samples else ():
            series = [each.holders.get(name, Weight()) for each in current.samples[WARM_UP:]]
            if not _rises_steadily([sum(each) for each in series]) or (
                current.counted_by == "forward" and _shrinks_later(recording, current, name)
            ):
                continue
            per_step = Weight(
                *((last - first) / (len(series) - 1) for first, last in zip(series[0], series[-1], strict=True))
            )
            carried = [
                _weight(later, 0, name) >= _weight(earlier, -1, name) > 0
                for earlier, later in _epochs(recording, current)
            ]
            yield Slope(
                _shown(name),
                per_step,
                frozenset(current.retainers.get(name, ())),
                current,
                any(carried),
                name in current.bounded,
            )


def _rises_steadily(series: Sequence[float]) -> bool:
    changes = [after - before for before, after in pairwise(series)]
    rises = sum(each > 0 for each in changes)
    return rises >= max(FEWEST_RISES, len(changes) / 2) and min(changes) >= 0 and any(changes[-2:])


def _shrinks_later(recording: Recording, current: Pass, name: str) -> bool:
    """A rollout, or time unrolled inside one step."""
    passes = list(recording.passes.values())
    later = [each for each in passes[passes.index(current) + 1 :] if each.samples and each.counted_by != "loader"]
    return any(
        _weight(each, 0, name) < _weight(current, -1, name) for each in later if each.loop == current.loop
    ) and any(each.trains for each in passes)


def _weight(current: Pass, index: int, name: str) -> float:
    return sum(current.samples[index].holders.get(name, Weight()))


def _epochs(recording: Recording, current: Pass) -> Iterator[tuple[Pass, Pass]]:
    return pairwise(each for each in recording.passes.values() if each.loop == current.loop and each.samples)


def _shown(name: str) -> str:
    return name.partition(":")[2]


def of_whole_loop(slope: Slope) -> Slope:
    """Holders in one loop grow together, and may share tensors, so the rate that fills a card is the whole loop's."""
    samples = slope.during.samples[-4:]
    rate = (samples[-1].allocated - samples[0].allocated) / (len(samples) - 1)
    return replace(slope, per_step=slope.per_step._replace(device_bytes=max(rate, slope.per_step.device_bytes)))


def steps_until_full(slope: Slope, room: int) -> int | None:
    """`room` is what the card offers to tensors. None if the loop ends, and lets go, before that."""
    current, rate = slope.during, slope.per_step.device_bytes
    if rate <= 0 or slope.is_bounded:
        return None
    steps = max(1, len(current.samples) + int((room - current.samples[-1].peak) / rate))
    return steps if slope.survives_epoch or current.length is None or steps <= current.length else None
