"""`memlint estimate`: traces a script with shapes only, and says whether it fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from memlint.runtime import advice
from memlint.runtime.allocator import fits, least_capacity, peak_reserved
from memlint.runtime.cards import CONTEXT_HIGH, CONTEXT_LOW, Card
from memlint.runtime.history import History
from memlint.runtime.largest_batch import largest_batch
from memlint.runtime.launch import Launch, record
from memlint.runtime.peak import Peak
from memlint.runtime.recording import Pass, Recording
from memlint.sizes import GIB

_LARGEST_REAL_RUN = 8 * GIB
"""Host memory that a run with real values may take."""
_LARGEST_BATCH_SOUGHT = 2**16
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
    batch_size: int | None
    max_batch_size: int | None
    caveats: list[str]
    peak_during: str
    lines: list[dict[str, object]]
    layers: list[dict[str, object]]
    advice: list[str]


def estimate(launch: Launch, card: Card | None, tell: Callable[[str], None]) -> Estimate:
    """Raises `NoEstimate`."""
    launch, recording = _trace_or_fall_back(launch, tell)
    history = History.of(recording)
    if history is None or not recording.facts["peak"]:
        raise NoEstimate(recording, "the script put nothing on the GPU; does it call `.to(device)` or `.cuda()`?")
    requests, peak = history.requests(), Peak.of(history)
    training = _training_pass(recording)
    batch_size = training.batch_size if training else recording.facts.get("loader_batch_size")
    if launch.request.batch_size is not None and batch_size != launch.request.batch_size:
        raise NoEstimate(
            recording, "`--batch-size` found no training `DataLoader` to change; use the script's own option"
        )
    largest = None
    if card is not None and batch_size is not None:
        samples = training.dataset_size if training else None
        largest = _largest_batch(
            launch, {batch_size: history}, card, min(samples or _LARGEST_BATCH_SOUGHT, _LARGEST_BATCH_SOUGHT), tell
        )
    least, unseen = least_capacity(requests), advice.unseen_bytes(recording, peak)
    result = Estimate(
        peak_allocated=peak.size,
        peak_reserved=peak_reserved(requests, card.usable - CONTEXT_LOW if card else None),
        needed={"low": least + CONTEXT_LOW, "high": least + CONTEXT_HIGH + unseen},
        parts=peak.parts(),
        capacity=card.usable if card else None,
        fits=_verdict(history, card, unseen),
        batch_size=batch_size or next(iter(recording.facts.get("shape") or ()), None),
        max_batch_size=largest,
        caveats=advice.caveats(recording, card, has_loader=batch_size is not None, has_largest=largest is not None),
        peak_during=_phase_at(recording, peak.event),
        lines=[{"path": line[0], "line": line[1], "bytes": size} for line, size in peak.largest("line", _MOST_NAMED)],  # type: ignore[index]
        layers=[{"name": name, "bytes": size} for name, size in peak.largest("layer", _MOST_NAMED)],
        advice=[],
    )
    return replace(result, advice=advice.remedies(result, recording))


def _trace_or_fall_back(launch: Launch, tell: Callable[[str], None]) -> tuple[Launch, Recording]:
    tell("Tracing the script with shapes only")
    recording = record(launch)
    operation = recording.facts.get("needed_values")
    may_need_values = operation is not None or (recording.outcome == "failed" and bool(recording.facts.get("history")))
    if may_need_values and recording.facts["peak"] <= _LARGEST_REAL_RUN:
        tell(
            f"It needs real values{f' for `{operation}`' if operation else ''}; running it again with them, "
            "which is slower"
        )
        launch = launch.but(shapes_only=False)
        recording = record(launch)
    elif may_need_values:
        cause = (
            f"the result of `{operation}` depends on values"
            if operation
            else f"it failed without real values ({recording.cause})"
        )
        raise NoEstimate(recording, f"{cause}, and the job is too large to run with them; try a small `--batch-size`")
    if recording.has_failed or recording.outcome == "out-of-memory":
        raise NoEstimate(recording)
    return launch, recording


def _training_pass(recording: Recording) -> Pass | None:
    loaders = [each for each in recording.passes.values() if each.counted_by == "loader"]
    return next((each for each in loaders if each.trains), loaders[0] if loaders else None)


def _largest_batch(
    launch: Launch, known: dict[int, History], card: Card, ceiling: int, tell: Callable[[str], None]
) -> int | None:
    def trace(size: int) -> History | None:
        if size not in known:
            tell(f"Tracing a batch of {size}")
            recording = record(launch.but(batch_size=size))
            if recording.outcome == "interrupted":
                raise KeyboardInterrupt
            training, history = _training_pass(recording), History.of(recording)
            seen = training.batch_size if training else recording.facts.get("loader_batch_size")
            if history is None or seen != size or recording.outcome not in ("finished", "stopped"):
                return None
            known[size] = history
        return known[size]

    room, traced = card.usable - CONTEXT_HIGH, next(iter(known))
    if not launch.request.shapes_only and room > _LARGEST_REAL_RUN:
        return None
    largest = largest_batch(trace, traced, room, ceiling)
    # One sample may still fit where the context is small, and then the verdict must not say otherwise.
    return 1 if largest == 0 and 1 in known and fits(known[1].requests(), card.usable - CONTEXT_LOW) else largest


def _verdict(history: History, card: Card | None, unseen: int) -> str | None:
    if card is None:
        return None
    if fits(history.requests(), card.usable - CONTEXT_HIGH - unseen):
        return "yes"
    return "borderline" if fits(history.requests(), card.usable - CONTEXT_LOW) else "no"


def _phase_at(recording: Recording, event: int) -> str:
    event -= len(recording.facts["workspaces"])
    around = [each for each in recording.passes.values() if each.samples and each.samples[0].event < event]
    around = [each for each in around if event <= each.samples[-1].event or each.counted_by != "loader"]
    is_training = around[-1].trains if around else any(each.trains for each in recording.passes.values())
    return "training" if is_training else "evaluation"
