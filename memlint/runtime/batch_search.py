"""Finds the largest batch that fits. Every size that it names was traced, and got the verdict `yes`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memlint.probe.protocol import LARGEST_REAL_RUN
from memlint.runtime.launch import Launch, record
from memlint.runtime.verdict import Assessment

_LARGEST_BATCH_SOUGHT = 2**16
_MOST_TRACES = 8
_LONGEST_STRIDE = 64
"""A guess from a small batch, whose share of the peak is slight, is not trusted further than this factor."""


@dataclass(frozen=True)
class Search:
    size: int | None
    obstacle: Literal["no-loader", "no-trace", "growth", "borderline"] | None = None
    """Why there is no size."""
    smallest: Assessment | None = None
    """Of a batch of one, where that does not fit."""
    accumulation: tuple[int, int] | None = None
    """Steps, and a batch that fits, which together make up the script's own."""


class Point(NamedTuple):
    needed: int
    fits: bool


def search_batches(launch: Launch, first: Assessment, tell: Callable[[str], None]) -> Search:
    training, card = first.recording.trace.training_loader, first.card
    if training is None or training.batch_size is None or card is None:
        return Search(None, "no-loader")
    if _is_filled_by_growth(first):
        return Search(None, "growth")
    if first.fits == "unknown" or (not launch.request.shapes_only and card.usable > LARGEST_REAL_RUN):
        return Search(None, "no-trace")
    own, known = training.batch_size, {training.batch_size: first}

    def measure(size: int) -> Point | None:
        if size not in known:
            tell(f"Tracing a batch of {size}")
            other = record(launch.but(batch_size=size))
            if other.outcome == "interrupted":
                raise KeyboardInterrupt
            loader = other.trace.training_loader
            is_whole = other.outcome in ("finished", "stopped") or not other.ending.has_work_left
            if loader is None or loader.batch_size != size or not is_whole:
                return None
            known[size] = Assessment(other, card)
        return Point(known[size].needed["high"], known[size].fits == "yes")

    parts = first.peak.parts()
    ceiling = min(training.samples or _LARGEST_BATCH_SOUGHT, _LARGEST_BATCH_SOUGHT)
    per_sample = (parts["activations"] + parts["inputs"] + first.allowance) / own
    size = largest_batch(measure, own, per_sample, first.room(0), max(ceiling, own))
    if size is None:
        return Search(None, "no-trace")
    if size == 0:
        if _is_filled_by_growth(known[1]):
            return Search(None, "growth")
        return Search(0, smallest=known[1]) if known[1].fits == "no" else Search(None, "borderline")
    fewest = -(-own // size)
    for steps in (fewest, fewest + 1) if size < own else ():
        if (point := measure(-(-own // steps))) is not None and point.fits:
            return Search(size, accumulation=(steps, -(-own // steps)))
    return Search(size)


def largest_batch(
    measure: Callable[[int], Point | None], size: int, slope: float, room: int, ceiling: int
) -> int | None:
    """To within 2%, by secants from `size` and `slope`. 0 if one sample does not fit, and None if that is not known."""
    points: dict[int, Point] = {}
    low, high = 0, ceiling + 1
    while len(points) <= _MOST_TRACES and (point := measure(size)) is not None:
        if points:
            nearest = min(points, key=lambda each: abs(each - size))
            slope = (point.needed - points[nearest].needed) / (size - nearest)
        points[size] = point
        low, high = (size, high) if point.fits else (low, size)
        guess = int(size + (room - point.needed) / slope) if slope > 0 else ceiling if point.fits else 1
        if high - low <= max(1, low // 50) or (point.fits and len(points) > 1 and guess <= low + low // 50):
            return low
        if low and not low < guess < high and len(points) > 3:
            guess = (low + high) // 2
        size = max(low + 1, min(guess, high - max(1, high // 100), _LONGEST_STRIDE * size))
    return low or None


def _is_filled_by_growth(assessment: Assessment) -> bool:
    return assessment.outlook is not None and assessment.outlook.steps_until_full is not None
