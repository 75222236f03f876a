"""`memlint run`: lints a script and what it imports, runs it for a few steps, and pairs the two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memlint.engine.imports import files_reached_from
from memlint.engine.session import Session
from memlint.findings import Finding, Report
from memlint.probe.protocol import launcher_number
from memlint.rulekit import Severity
from memlint.runtime import pairing
from memlint.runtime.allocator import peak_reserved
from memlint.runtime.cards import CONTEXT_LOW, Card
from memlint.runtime.history import History
from memlint.runtime.launch import Launch, record
from memlint.runtime.pairing import Measurement
from memlint.runtime.recording import Line, Recording
from memlint.runtime.slopes import Slope, of_whole_loop, slopes, steps_until_full
from memlint.sizes import size_text


@dataclass(frozen=True)
class Totals:
    """Its fields are those of the top-level `runtime` key."""

    device: str | None
    rank: int | None
    peak_allocated: int | None
    peak_reserved: int | None
    capacity: int | None
    out_of_memory: bool
    steps_until_oom: int | None
    outcome: str
    cause: str | None
    hidden_leaks: int


@dataclass(frozen=True)
class Checked:
    report: Report
    measurements: dict[Finding, Measurement]
    steps_until_full: dict[Finding, int]
    totals: Totals
    recording: Recording
    hidden_leaks: list[Line]
    """Where growth was measured, and the finding for it is not shown."""


def rank() -> int | None:
    given = launcher_number("RANK", -1)
    return None if given < 0 else given


def run_and_pair(
    session: Session, launch: Launch, card: Card | None, on_progress: Callable[[Recording], None]
) -> Checked:
    request = launch.request
    session.check_paths(files_reached_from(session.workspace, request.target, is_module=request.is_module))
    static = [each for outcome in session.outcomes.values() for each in outcome.findings]
    watched = [
        list(line) for each in static if each.code in pairing.MEASURABLE_RULES for line in pairing.lines_of(each)
    ]
    recording = record(launch.but(watched_lines=watched), on_progress)
    capacity = card.usable if card else recording.facts.get("capacity")
    room = None if capacity is None else capacity - recording.facts.get("outside", CONTEXT_LOW)
    found = slopes(recording)
    leaks: dict[Line, Slope] = {}
    for slope in pairing.unexplained(found, static):
        if (line := _retaining_line(slope)) is not None and leaks.setdefault(line, slope) is slope:
            _report_leak(session, line, slope, room)
    report = session.report()
    causes = {each: _slope_of(each, found, leaks) for each in report.findings}
    measurements = {
        each: pairing.confirmed_by(slope) if slope else pairing.measure(each, recording, found)
        for each, slope in causes.items()
    }
    until_full = {
        each: steps for each, slope in causes.items() if slope and room and (steps := steps_until_full(slope, room))
    }
    hidden = _hidden_leaks(found, report.findings)
    totals = _totals(recording, capacity, None if room is None else _first_to_fill(found, room), len(hidden))
    return Checked(report, measurements, until_full, totals, recording, hidden)


def _hidden_leaks(found: list[Slope], shown: Sequence[Finding]) -> list[Line]:
    reported = {line for each in shown if each.code == "MEM901" for line in pairing.lines_of(each)}
    return sorted(set(filter(None, map(_retaining_line, pairing.unexplained(found, shown)))) - reported)


def _retaining_line(slope: Slope) -> Line | None:
    """Where no line was seen to add to it, the loop is the best that can be named."""
    return min((stack[0] for stack in slope.stacks if stack), default=slope.during.line)


def _slope_of(finding: Finding, found: list[Slope], leaks: dict[Line, Slope]) -> Slope | None:
    if finding.code == "MEM901":
        return next((leaks[line] for line in sorted(pairing.lines_of(finding)) if line in leaks), None)
    return next((each for each in found if pairing.explains(finding, each)), None)


def _report_leak(session: Session, line: Line, slope: Slope, room: int | None) -> None:
    device, host, nodes = slope.per_step
    fills_card = room is not None and steps_until_full(slope, room) is not None
    amount = (
        f"{size_text(device)} on the device" if device else f"{size_text(host)} on the host" if host else "its graph"
    )
    advice = (
        "keep it without its graph: `.item()` or `.detach()`"
        if nodes
        else "keep a summary or only the latest few, or write them to disk"
    )
    severity = Severity.ERROR if slope.survives_epoch or fills_card else Severity.WARNING
    holder = f"`{slope.holder}`" if slope.holder else "something in this loop, out of reach of its variables,"
    lasting = ", also from one epoch to the next" * slope.survives_epoch
    session.add_measured(Path(line[0]), line[1], severity, f"{holder} keeps {amount} for every step{lasting}", advice)


def _first_to_fill(found: list[Slope], room: int) -> int | None:
    counts = [steps_until_full(of_whole_loop(each), room) for each in found if each.per_step.device_bytes]
    return min(filter(None, counts), default=None)


def _totals(recording: Recording, capacity: int | None, steps_until_oom: int | None, hidden_leaks: int) -> Totals:
    facts = recording.facts
    history = History.of(recording)
    reserved = peak_reserved(history.requests(), capacity) if history else facts.get("peak_reserved")
    is_out_of_memory = recording.outcome == "out-of-memory"
    return Totals(
        facts.get("device"),
        rank(),
        facts.get("peak"),
        reserved,
        capacity,
        is_out_of_memory,
        steps_until_oom,
        recording.outcome,
        recording.cause or None,
        hidden_leaks,
    )
