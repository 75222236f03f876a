"""Traces the script at the batch sizes that the search for the largest one asks for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from memlint.runtime.allocator import fits
from memlint.runtime.cards import CONTEXT_HIGH, CONTEXT_LOW, Card
from memlint.runtime.growth import Growth, worst_growth
from memlint.runtime.history import History
from memlint.runtime.largest_batch import largest_batch
from memlint.runtime.launch import Launch, record
from memlint.runtime.loaders import training_loader
from memlint.runtime.recording import Recording
from memlint.sizes import GIB

LARGEST_REAL_RUN = 8 * GIB
"""Host memory that a run with real values may take."""
_LARGEST_BATCH_SOUGHT = 2**16


@dataclass(frozen=True)
class Search:
    size: int | None
    obstacle: Literal["no-loader", "no-trace", "growth"] | None = None
    """Why there is no size."""
    smallest: Recording | None = None
    """The trace of a batch of one, where that does not fit."""


class _Leaks(Exception):
    pass


def search_batches(
    launch: Launch, recording: Recording, card: Card, growth: Growth | None, tell: Callable[[str], None]
) -> Search:
    training, history = training_loader(recording), History.of(recording)
    if training is None or training.batch_size is None or history is None:
        return Search(None, "no-loader")
    if growth is not None and growth.fills_card:
        return Search(None, "growth")
    room = card.usable - CONTEXT_HIGH - (growth.in_whole_job if growth else 0)
    if not launch.request.shapes_only and room > LARGEST_REAL_RUN:
        return Search(None, "no-trace")
    known = {training.batch_size: recording}

    def trace(size: int) -> History | None:
        if size not in known:
            tell(f"Tracing a batch of {size}")
            other = record(launch.but(batch_size=size))
            if other.outcome == "interrupted":
                raise KeyboardInterrupt
            loader = training_loader(other)
            if loader is None or loader.batch_size != size or other.outcome not in ("finished", "stopped"):
                return None
            known[size] = other
            if growth is None and fills_card(size):  # at the script's own size, the loop was too short to show it
                raise _Leaks
        return History.of(known[size])

    def fills_card(size: int) -> bool:
        found = worst_growth(known[size], card)
        return found is not None and found.fills_card

    ceiling = min(training.samples or _LARGEST_BATCH_SOUGHT, _LARGEST_BATCH_SOUGHT)
    try:
        size = largest_batch(trace, training.batch_size, room, ceiling)
    except _Leaks:
        return Search(None, "growth")
    if size is None:
        return Search(None, "no-trace")
    if size > 0:
        return Search(None, "growth") if fills_card(size) else Search(size)
    # One sample may still fit where the context is small, and then the verdict must not say otherwise.
    one = History.of(known[1]) if 1 in known else None
    if one is None or not fits(one.requests(), card.usable - CONTEXT_LOW):
        return Search(0, smallest=known.get(1))
    return Search(1) if fits(one.requests(), room + CONTEXT_HIGH - CONTEXT_LOW) else Search(None, "growth")
