"""`memlint estimate`: traces a script with shapes only, and says whether it fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from memlint.probe.trace import FrameworkEntered, Gap, Input, Resized, Scanned
from memlint.runtime import advice
from memlint.runtime.batch_search import search_batches
from memlint.runtime.cards import CONTEXT_LOW, Card
from memlint.runtime.launch import Launch
from memlint.runtime.recording import Recording
from memlint.runtime.trials import record_patiently
from memlint.runtime.verdict import Assessment

_MOST_NAMED = 5


class NoEstimate(Exception):
    def __init__(self, recording: Recording, reason: str | None = None) -> None:
        super().__init__(reason)
        self.recording, self.reason = recording, reason


@dataclass(frozen=True)
class Estimate:
    """Its fields are those of the JSON output."""

    peak_allocated: int
    peak_reserved: int
    needed: dict[str, int]
    parts: dict[str, int]
    capacity: int | None
    fits: str | None
    unseen: list[str]
    batch_size: int | None
    input_shape: list[int] | None
    max_batch_size: int | None
    growth_per_step: int | None
    steps_until_oom: int | None
    caveats: list[str]
    peak_during: str
    lines: list[dict[str, object]]
    layers: list[dict[str, object]]
    advice: list[str]


def estimate(launch: Launch, card: Card | None, tell: Callable[[str], None]) -> Estimate:
    """Raises `NoEstimate`."""
    launch, recording = _trace(launch, tell)
    assessment = _assess(recording, card)
    trace, peak, outlook = recording.trace, assessment.peak, assessment.outlook
    batch_size = trace.training_loader.batch_size if trace.training_loader else None
    if launch.request.batch_size is not None and batch_size != launch.request.batch_size:
        raise NoEstimate(
            recording, "`--batch-size` found no training `DataLoader` to change; use the script's own option"
        )
    search = search_batches(launch, assessment, tell) if card and not recording.has_failed else None
    shape = peak.moment.shape or next((each.shape for each in trace.all(Input)), None)
    is_training = trace.trains if peak.moment.during is None else peak.moment.during.trains
    whole_jobs = {each.line for each in trace.all(FrameworkEntered)}
    lines = [each for each in peak.largest("line", _MOST_NAMED) if each[0] not in whole_jobs]
    return Estimate(
        peak_allocated=peak.size,
        peak_reserved=assessment.replay.peak_reserved(assessment.room(CONTEXT_LOW) if card else None),
        needed=assessment.needed,
        parts=peak.parts(),
        capacity=card.usable if card else None,
        fits=assessment.fits,
        unseen=assessment.unseen,
        batch_size=batch_size or (shape[0] if shape else None),
        input_shape=list(shape) if shape else None,
        max_batch_size=search.size if search else None,
        growth_per_step=outlook.growth.per_step if outlook else None,
        steps_until_oom=outlook.steps_until_full if outlook else None,
        caveats=advice.caveats(launch.request, assessment, search),
        peak_during="training" if is_training else "evaluation",
        lines=[{"path": path, "line": line, "bytes": size} for (path, line), size in lines],
        layers=[
            {"name": name, "type": kind, "bytes": size} for (name, kind), size in peak.largest("layer", _MOST_NAMED)
        ],
        advice=advice.remedies(assessment, search, is_training=is_training),
    )


def _trace(launch: Launch, tell: Callable[[str], None]) -> tuple[Launch, Recording]:
    """Also gives a launch for traces at other batch sizes, which need not learn anything again."""
    tell("Tracing the script with shapes only")
    launch, recording = record_patiently(launch, tell)
    trace = recording.trace
    own = trace.training_loader.own_batch_size if trace.training_loader else None
    largest = {each.key: list(each.largest) for each in trace.all(Scanned)}
    launch = launch.but(replaced_batch_size=own, largest_samples=largest)
    if own is not None and any(each.own_batch_size != own for each in trace.all(Resized)):
        tell("Another loader was taken for the training loader; tracing again")
        launch, recording = record_patiently(launch.but(largest_samples={}), tell)
    return launch, recording


def _assess(recording: Recording, card: Card | None) -> Assessment:
    is_whole = recording.outcome in ("finished", "stopped")
    if not recording.trace.peak or recording.outcome == "interrupted":
        nothing = "the script put nothing on the GPU; does it call `.to(device)` or `.cuda()`?"
        nothing = next((each.text for each in recording.gaps if each.weight == "blocks"), nothing)
        raise NoEstimate(recording, nothing if is_whole else None)
    if not is_whole:
        hint = " Raise `--timeout`." * (recording.outcome == "timeout")
        recording.own_gaps.append(Gap(f"The script did not finish: {recording.ending.cause}.{hint}", "blocks"))
    assessment = Assessment(recording, card)
    if not is_whole and recording.outcome != "timeout" and assessment.fits != "no":
        raise NoEstimate(recording)
    return assessment
