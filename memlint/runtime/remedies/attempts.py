"""Traces a job with remedies applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from memlint.probe.trace import Offered
from memlint.runtime.blanks import record_with_data, unmet_needs
from memlint.runtime.launch import Launch
from memlint.runtime.remedies import expandable_segments
from memlint.runtime.verdict import Assessment
from memlint.sizes import size_text

SPARE = 0.05
"""Of the peak."""


class Batch(NamedTuple):
    size: int
    steps: int
    """That make up the script's own batch."""


@dataclass(frozen=True)
class Attempt:
    offers: tuple[Offered, ...]
    batch: Batch | None
    assessment: Assessment

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.offers)

    @property
    def fits(self) -> bool:
        return self.assessment.fits == "yes"

    @property
    def excess(self) -> int:
        """Above the card, with some to spare: the real edit lays its tensors out a little differently."""
        assessment = self.assessment
        return assessment.needed["high"] + int(SPARE * assessment.peak.size) - assessment.room(0)

    @property
    def is_safe(self) -> bool:
        return self.fits and self.excess <= 0


class Attempts:
    def __init__(self, launch: Launch, first: Assessment, tell: Callable[[str], None]) -> None:
        self.first, self._launch, self._tell = first, launch, tell
        offered = [*first.recording.trace.all(Offered), expandable_segments.offer(first)]
        self.offers = {each.name: each for each in offered if each is not None}
        self._traced: dict[object, Assessment | None] = {((), None): first}

    def make(self, names: Iterable[str], batch: Batch | None = None) -> Attempt | None:
        """None if the script could not be traced so."""
        offers = tuple(self.offers[each] for each in names)
        in_probe = {each.name: each.setting for each in offers if each.name != expandable_segments.NAME}
        if (key := (tuple(sorted(in_probe)), batch and batch.size)) not in self._traced:
            self._traced[key] = self._trace(in_probe, batch)
        if (assessment := self._traced[key]) is None:
            return None
        return Attempt(
            offers, batch, expandable_segments.applied(assessment) if len(in_probe) < len(offers) else assessment
        )

    def _trace(self, remedies: dict[str, object], batch: Batch | None) -> Assessment | None:
        title = ", ".join(f"`{each}`" for each in remedies) + (f" at a batch of {batch.size}" if batch else "")
        self._tell(f"Trying {title}")
        size = batch.size if batch else self._launch.request.batch_size
        launch, recording = record_with_data(self._launch.but(remedies=remedies, batch_size=size))
        first = self.first.recording
        if recording.outcome == "interrupted":
            raise KeyboardInterrupt
        trace = recording.trace
        is_resized = batch is None or (trace.training_loader and trace.training_loader.batch_size == batch.size)
        is_whole = recording.outcome in ("finished", "stopped") or not recording.ending.has_work_left
        if not (is_whole and is_resized and trace.peak and trace.trains == first.trace.trains):
            return None
        if unmet_needs(launch, recording) and not unmet_needs(launch, first):
            return None
        recording.own_gaps += first.own_gaps
        assessment = Assessment(recording, self.first.card)
        self._tell(f"With {title}, the peak is {size_text(assessment.peak.size)}")
        return assessment
