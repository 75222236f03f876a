"""`memlint estimate`: traces a script with shapes only, says whether it fits, and what to change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal

from memlint.masking import masked
from memlint.probe.trace import Advised, BlobBytes, FrameworkEntered, Gap, Input, Layer, Offered, Resized, Scanned
from memlint.runtime import advice
from memlint.runtime.cards import CONTEXT_LOW, Card, smallest_with_room
from memlint.runtime.frameworks import names_tensorflow
from memlint.runtime.launch import Launch
from memlint.runtime.option_search import PLACEHOLDER, OptionSearch
from memlint.runtime.places import place_of
from memlint.runtime.profile import Load, step_around
from memlint.runtime.recording import Recording
from memlint.runtime.remedies import Findings, explore, smaller_batch
from memlint.runtime.remedies.attempts import Attempt
from memlint.runtime.trials import record_patiently
from memlint.runtime.verdict import Assessment

Tell = Callable[[str], None]
When = Literal["always", "in need", "never"]
Row = dict[str, Any]
_MOST_NAMED = 50


class NoEstimate(Exception):
    def __init__(self, recording: Recording, reason: str | None = None) -> None:
        super().__init__(reason)
        self.recording, self.reason = recording, reason


@dataclass(frozen=True)
class Estimate:
    """Its fields are those of the JSON output, but for the last four."""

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
    largest_n: int | None
    growth_per_step: int | None
    steps_until_oom: int | None
    caveats: list[str]
    peak_during: str
    lines: list[Row]
    layers: list[Row]
    advice: list[str]
    blob_bytes: dict[str, int | None] | None
    remedies: list[Row]
    plan: Row | None
    larger_card: str | None
    step: list[Load]
    """The one that holds the peak."""
    is_interrupted: bool
    kinds_of_layer: list[Row]
    may_need_less: bool


def estimate(launch: Launch, card: Card | None, remedies: When, tell: Tell) -> Estimate:
    """Raises `NoEstimate`."""
    tell("Tracing the script with shapes only")
    launch, first = _trace(launch.but(seeks_remedies=remedies != "never"), card, tell)
    if first.recording.has_failed:
        return _described(launch, first, Findings())
    is_wanted = remedies == "always" or (remedies == "in need" and first.fits not in ("yes", None))
    return _described(launch, first, explore(launch, first, tell, with_remedies=is_wanted))


def search_option(launch: Launch, card: Card, tell: Tell) -> Estimate:
    """At the largest value of the placeholder that fits. Raises `NoEstimate`."""
    failures: list[NoEstimate] = []

    def trace(n: int) -> Assessment | str:
        tell(f"Tracing the script with n = {n}")
        words = [each.replace(PLACEHOLDER, str(n)) for each in launch.request.arguments]
        try:
            return _trace(launch.but(arguments=words), card, tell)[1]
        except NoEstimate as error:
            if error.recording.outcome == "interrupted":
                raise KeyboardInterrupt from None
            if not error.recording.could_start:
                raise
            failures.append(error)
            return error.reason or error.recording.ending.cause

    search, findings = OptionSearch(trace), Findings()
    try:
        search.run()
    except KeyboardInterrupt:
        findings.is_interrupted = True
    if not search.traced:
        raise KeyboardInterrupt if findings.is_interrupted else failures[0]
    result = _described(launch, search.traced[search.shown], findings)
    return replace(result, largest_n=search.largest, advice=[*search.caveats(), *result.advice])


def _trace(launch: Launch, card: Card | None, tell: Tell) -> tuple[Launch, Assessment]:
    """Also gives a launch for further traces, which need not learn anything again."""
    launch, recording = record_patiently(launch.but(names_tensorflow=names_tensorflow(launch.request)), tell)
    trace = recording.trace
    own = trace.training_loader.own_batch_size if trace.training_loader else None
    largest = {each.key: list(each.largest) for each in trace.all(Scanned)}
    launch = launch.but(replaced_batch_size=own, largest_samples=largest)
    if own is not None and any(each.own_batch_size != own for each in trace.all(Resized)):
        tell("Another loader was taken for the training loader; tracing again")
        launch, recording = record_patiently(launch.but(largest_samples={}), tell)
    assessment = _assess(recording, card)
    if launch.request.batch_size not in (None, smaller_batch.own_size(assessment)):
        reason = "`--batch-size` found no training `DataLoader` to change; use the script's own option"
        raise NoEstimate(recording, reason)
    return launch.but(seeks_remedies=False), assessment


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


def _described(launch: Launch, assessment: Assessment, findings: Findings) -> Estimate:
    trace, peak, outlook, card = assessment.recording.trace, assessment.peak, assessment.outlook, assessment.card
    shape = next((each.shape for each in trace.all(Input)), None) if peak.moment.shape is None else peak.moment.shape
    whole_jobs = {each.line for each in trace.all(FrameworkEntered)}
    lines = [each for each in peak.largest("line", _MOST_NAMED) if each[0] not in whole_jobs]
    hide = partial(masked, arguments=launch.request.arguments)
    closest = findings.closest.assessment if findings.closest else None
    larger = smallest_with_room(closest.needed["high"]) if closest else None
    return Estimate(
        peak_allocated=peak.size,
        peak_reserved=assessment.replay.peak_reserved(assessment.room(CONTEXT_LOW) if card else None),
        needed=assessment.needed,
        parts=peak.parts(),
        capacity=card.usable if card else None,
        fits=assessment.fits,
        unseen=list(map(hide, assessment.unseen)),
        batch_size=smaller_batch.own_size(assessment) or (shape[0] if shape else None),
        input_shape=list(shape) if shape else None,
        max_batch_size=findings.search.size if findings.search else None,
        largest_n=None,
        growth_per_step=outlook.growth.per_step if outlook else None,
        steps_until_oom=outlook.steps_until_full if outlook else None,
        caveats=list(map(hide, advice.caveats(launch.request, assessment, findings))),
        peak_during="evaluation" if peak.phase == "evaluation" else "training",
        lines=[{**place_of(line), "bytes": size} for line, size in lines],
        layers=_layer_rows(peak.largest("layer", _MOST_NAMED)),
        advice=[*dict.fromkeys(each.text for each in trace.all(Advised)), *advice.sentences(assessment, findings)],
        blob_bytes=next((asdict(each) for each in trace.all(BlobBytes)), None),
        remedies=[{**_step(each.offers[0], each), **_figures(each)} for each in findings.worthwhile(assessment)],
        plan=None if (plan := findings.plan) is None else _plan(plan),
        larger_card=larger.name if larger else None,
        step=step_around(assessment.history, peak.position),
        is_interrupted=findings.is_interrupted,
        kinds_of_layer=_layer_rows(peak.largest_kinds_of_layer(_MOST_NAMED)),
        may_need_less=assessment.may_need_less,
    )


def _layer_rows(layers: list[tuple[Layer, int]]) -> list[Row]:
    return [{"name": name, "type": kind, "bytes": size} for (name, kind), size in layers]


def _step(offer: Offered, attempt: Attempt) -> Row:
    offer = smaller_batch.worded(offer, attempt)
    return {
        "name": offer.name,
        "how": offer.how,
        "code": offer.code or None,
        "cost": offer.cost,
        **place_of(offer.line),
    }


def _figures(attempt: Attempt) -> Row:
    assessment, (size, steps) = attempt.assessment, attempt.batch or (None, None)
    figures = {"peak_allocated": assessment.peak.size, "needed": assessment.needed, "fits": assessment.fits}
    return {**figures, "batch_size": size, "accumulation": steps}


def _plan(attempt: Attempt) -> Row:
    steps = [_step(each, attempt) for each in attempt.offers]
    return {"remedies": list(attempt.names), **_figures(attempt), "steps": steps}
