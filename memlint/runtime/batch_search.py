"""Finds the largest batch that fits. Every size that it names was traced, and got the verdict `yes`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memlint.probe.protocol import LARGEST_REAL_RUN
from memlint.runtime.blanks import record_with_data
from memlint.runtime.cards import CONTEXT_HIGH
from memlint.runtime.launch import Launch
from memlint.runtime.profile import highs_of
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
    is_at_its_ceiling: bool = False


class Point(NamedTuple):
    needed: int | None
    """None where the script itself refuses the size."""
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
            other = record_with_data(launch.but(batch_size=size))[1]
            if other.outcome == "interrupted":
                raise KeyboardInterrupt
            loader = other.trace.training_loader
            is_whole = other.outcome in ("finished", "stopped") or not other.ending.has_work_left
            if loader is None or loader.batch_size != size or not is_whole:
                return None
            known[size] = Assessment(other, card)
        return Point(known[size].needed["high"], known[size].fits == "yes")

    ceiling = min(training.samples or _LARGEST_BATCH_SOUGHT, _LARGEST_BATCH_SOUGHT)
    size = largest_fitting(measure, own, slope_of(first, own), first.room(0), max(ceiling, own))
    if size is None:
        return Search(None, "no-trace")
    if size == 0:
        if _is_filled_by_growth(known[1]):
            return Search(None, "growth")
        return Search(0, smallest=known[1]) if known[1].fits == "no" else Search(None, "borderline")
    return Search(size, is_at_its_ceiling=size + size // 50 >= ceiling)


def slope_of(assessment: Assessment, size: int) -> float:
    """Bytes for a sample, up to where the card is full. The peak may lie elsewhere by then."""
    needed, room = assessment.needed["high"], assessment.room(0)
    for_tensors = (room - CONTEXT_HIGH) * assessment.peak.size / (needed - CONTEXT_HIGH)
    highs = [each for each in highs_of(assessment.history).values() if each.scaling]
    factor = min(((for_tensors - sum(each.fixed)) / each.scaling for each in highs), default=1)
    return 0 if factor == 1 else abs((room - needed) / (size * (factor - 1)))


def largest_fitting(
    measure: Callable[[int], Point | None],
    size: int,
    slope: float,
    room: int,
    ceiling: int,
    *,
    is_thorough: bool = False,
) -> int | None:
    """To within 2%, from `size` and `slope`. 0 if a size of one does not fit, and None if that is not known.

    A thorough search takes more traces, and ends only once a slightly larger size has been seen not to fit.
    """
    needs: dict[int, int] = {}
    low, high = 0, ceiling + 1
    for count in range(_MOST_TRACES * (1 + is_thorough) + 1):
        if (point := measure(size)) is None:
            return low if low > 0 and high <= low + low // 4 else None  # or a much larger one may fit
        low, high = (size, high) if point.fits else (low, size)
        if point.needed is not None:
            needs[size] = point.needed
        guess = _where_it_is_full(needs, size, slope, room) if point.needed is not None else high
        guess = (ceiling if point.fits else 1) if guess is None else guess
        is_near = point.fits and count and guess <= low + low // 50
        if high - low <= max(1, low // 50) or (is_near and not is_thorough):
            return low
        guess = low + max(1, low // 50) if is_near else guess
        if low and not low < guess < high and (count > 2 or point.needed is None):
            guess = (low + high) // 2
        most = ceiling if high > ceiling else high - max(1, high // 100)
        size = max(low + 1, min(guess, most, _LONGEST_STRIDE * size))
    return low or None


def _where_it_is_full(needs: dict[int, int], size: int, slope: float, room: int) -> int | None:
    """By a line through the nearest points, or by a parabola, as for a sequence's length. None if it does not rise."""
    near, bend = sorted(needs, key=lambda each: abs(each - size))[1:3], 0.0
    slopes = [(needs[each] - needs[size]) / (each - size) for each in near]
    if len(near) == 2:
        bend = max(0, (slopes[1] - slopes[0]) / (near[1] - near[0]))
    slope = slopes[0] - bend * (near[0] - size) if near else slope
    spare = room - needs[size]
    if (discriminant := slope**2 + 4 * bend * spare) <= 0 or (divisor := slope + math.sqrt(discriminant)) <= 0:
        return None if slope <= 0 else size // 2
    return int(size + 2 * spare / divisor)


def _is_filled_by_growth(assessment: Assessment) -> bool:
    return assessment.outlook is not None and assessment.outlook.steps_until_full is not None
