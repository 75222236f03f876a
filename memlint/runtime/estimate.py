"""`memlint estimate`: traces a script with shapes only, and says whether it fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from memlint.runtime import advice
from memlint.runtime.allocator import fits, least_capacity, peak_reserved
from memlint.runtime.batch_search import LARGEST_REAL_RUN, search_batches
from memlint.runtime.cards import CONTEXT_HIGH, CONTEXT_LOW, Card
from memlint.runtime.growth import Growth, may_grow, worst_growth
from memlint.runtime.history import History
from memlint.runtime.launch import Launch, record
from memlint.runtime.loaders import training_loader
from memlint.runtime.peak import Peak, pass_at
from memlint.runtime.recording import Recording

_STEPS_TO_JUDGE_GROWTH = 8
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
    history = History.of(recording)
    if history is None or not recording.facts["peak"]:
        raise NoEstimate(recording, "the script put nothing on the GPU; does it call `.to(device)` or `.cuda()`?")
    requests, peak = history.requests(), Peak.of(history)
    training = training_loader(recording)
    batch_size = training.batch_size if training else None
    if launch.request.batch_size is not None and batch_size != launch.request.batch_size:
        raise NoEstimate(
            recording, "`--batch-size` found no training `DataLoader` to change; use the script's own option"
        )
    growth = worst_growth(recording, card)
    later, unseen = growth.in_one_pass if growth else 0, advice.unseen_bytes(recording, peak)
    search = search_batches(launch, recording, card, growth, tell) if card else None
    least = least_capacity(requests) + later
    result = Estimate(
        peak_allocated=peak.size,
        peak_reserved=peak_reserved(requests, card.usable - CONTEXT_LOW if card else None),
        needed={"low": least + CONTEXT_LOW, "high": least + CONTEXT_HIGH + unseen},
        parts=peak.parts(),
        capacity=card.usable if card else None,
        fits=_verdict(history, card, unseen, growth) if card else None,
        batch_size=batch_size or next(iter(recording.facts.get("shape") or ()), None),
        max_batch_size=search.size if search else None,
        growth_per_step=growth.per_step if growth else None,
        steps_until_oom=growth.steps_until_oom if growth else None,
        caveats=advice.caveats(launch.request, recording, card, growth, search),
        peak_during=_phase_at(recording, peak.event),
        lines=[{"path": path, "line": line, "bytes": size} for (path, line), size in peak.largest("line", _MOST_NAMED)],
        layers=[
            {"name": name, "type": kind, "bytes": size} for (name, kind), size in peak.largest("layer", _MOST_NAMED)
        ],
        advice=[],
    )
    return replace(result, advice=advice.remedies(result, recording, growth, search))


def _trace(launch: Launch, tell: Callable[[str], None]) -> tuple[Launch, Recording]:
    """Also gives the launch that made the recording, for traces at other batch sizes."""
    launch, recording = _trace_or_fall_back(launch.but(finds_leaks=False), tell)
    training = training_loader(recording)
    own = training.own_batch_size if training else None
    launch = launch.but(replaced_batch_size=own)
    if own is not None and recording.facts.get("replaced_batch_size", own) != own:
        tell("Another loader was taken for the training loader; tracing again")
        recording = _completed(record(launch))
    if may_grow(recording):
        tell("Memory grows from step to step; tracing more steps")
        launch = launch.but(finds_leaks=True, steps=max(launch.request.steps, _STEPS_TO_JUDGE_GROWTH))
        recording = _completed(record(launch))
    return launch, recording


def _trace_or_fall_back(launch: Launch, tell: Callable[[str], None]) -> tuple[Launch, Recording]:
    tell("Tracing the script with shapes only")
    recording = record(launch)
    operation = recording.facts.get("needed_values")
    may_need_values = operation is not None or (recording.outcome == "failed" and bool(recording.facts.get("history")))
    if may_need_values and recording.facts["peak"] <= LARGEST_REAL_RUN:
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
    return launch, _completed(recording)


def _completed(recording: Recording) -> Recording:
    if recording.has_failed or recording.outcome == "out-of-memory":
        raise NoEstimate(recording)
    return recording


def _verdict(history: History, card: Card, unseen: int, growth: Growth | None) -> str:
    room = card.usable - (growth.in_one_pass if growth else 0)
    if (growth and growth.fills_card) or not fits(history.requests(), room - CONTEXT_LOW):
        return "no"
    return "yes" if fits(history.requests(), room - CONTEXT_HIGH - unseen) else "borderline"


def _phase_at(recording: Recording, event: int) -> str:
    current = pass_at(recording, event)
    is_training = current.trains if current else any(each.trains for each in recording.passes.values())
    return "training" if is_training else "evaluation"
