"""`memlint run`: lints a script and what it imports, runs it for a few steps, and pairs the two."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from memlint.engine.imports import files_reached_from
from memlint.engine.session import Session
from memlint.findings import Finding, Report
from memlint.probe.protocol import Request, launcher_number
from memlint.probe.trace import CardTotals, Held, Line, PeakHolders, path_and_cell
from memlint.rulekit import Severity
from memlint.runtime import pairing
from memlint.runtime.allocator import Replay
from memlint.runtime.cards import CONTEXT_LOW, Card
from memlint.runtime.launch import Launch
from memlint.runtime.pairing import Measurement
from memlint.runtime.peak import Peak
from memlint.runtime.places import place_of
from memlint.runtime.projection import project
from memlint.runtime.recording import Recording
from memlint.runtime.slopes import Slope, slopes
from memlint.runtime.stairs import pile_without_a_loop, unexplained_stairs
from memlint.runtime.traces import Trace
from memlint.runtime.trials import record_patiently
from memlint.runtime.weighing import Weighed, weigh

_MOST_NAMED = 5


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
    unseen: list[str]
    lines: list[dict[str, object]]
    holders: list[dict[str, object]]


@dataclass(frozen=True)
class Checked:
    report: Report
    measurements: dict[Finding, Measurement]
    causes: dict[Finding, Weighed]
    totals: Totals
    recording: Recording
    hidden_leaks: list[Line]
    """Where growth was measured, and the finding for it is not shown."""


@dataclass(frozen=True)
class _Card:
    """The fullest one that a process used."""

    peak: Peak | None
    peak_allocated: int
    peak_reserved: int | None
    capacity: int | None
    spare: int | None


def rank() -> int | None:
    given = launcher_number("RANK", -1)
    return None if given < 0 else given


def run_and_pair(
    session: Session,
    launch: Launch,
    card: Card | None,
    tell: Callable[[str], None],
    on_progress: Callable[[Recording], None],
) -> Checked:
    request = launch.request
    reached = (
        files_reached_from(session.workspace, name, is_module=is_module) for name, is_module in _entries(request)
    )
    session.check_paths(list(dict.fromkeys(path for each in reached for path in each)))
    static = [each for outcome in session.outcomes.values() for each in outcome.findings]
    watched = [
        list(line) for each in static if each.code in pairing.MEASURABLE_RULES for line in pairing.lines_of(each)
    ]
    _, recording = record_patiently(launch.but(watched_lines=watched), tell, on_progress)
    used = _fullest_card(recording.trace, card)
    found: list[Weighed] = []
    for trace in recording.traces.values():
        growing = slopes(trace, project(trace).growths)
        found += [weigh(each, used.spare) for each in growing]
        recording.own_gaps += [*unexplained_stairs(trace, growing), *pile_without_a_loop(trace)]
    found.sort(key=lambda each: (each.severity is not None, each.slope.per_step), reverse=True)
    leaks: dict[Line, Weighed] = {}
    for each in _unexplained(found, static):
        line = _retaining_line(each.slope)
        if line is not None and each.severity is not None and leaks.setdefault(line, each) is each:
            path, cell = path_and_cell(line[0])
            session.add_measured(Path(path), cell, line[1], each.severity, each.message, each.advice)
    for finding in static:
        if (cause := _cause_of(finding, found, leaks)) is not None:
            session.reweigh(finding, _weighed_severity(finding, cause))
    report = session.report()
    causes = {each: cause for each in report.findings if (cause := _cause_of(each, found, leaks)) is not None}
    measured = [each.slope for each in found]
    measurements = {
        each: pairing.confirmed_by(causes[each]) if each in causes else pairing.measure(each, recording, measured)
        for each in report.findings
    }
    hidden = _hidden_leaks(found, report.findings)
    return Checked(report, measurements, causes, _totals(recording, used, found, len(hidden)), recording, hidden)


def _entries(request: Request) -> list[tuple[str, bool]]:
    """Each script or module that is started, and whether it is a module. A shell script's own words count too."""
    if not request.is_command:
        return [(request.target, request.is_module)]
    words = list(request.arguments)
    for shell_script in [Path(each) for each in words if each.endswith((".sh", ".bash")) and os.path.isfile(each)]:
        words += re.findall(r"[\w./-]+", shell_script.read_text(errors="replace"))
    named = ((each, flag in ("-m", "--module")) for flag, each in pairwise(["", *words]))
    return [(each, is_module) for each, is_module in named if each.endswith(".py") or is_module]


def _unexplained(found: list[Weighed], findings: Sequence[Finding]) -> list[Weighed]:
    return [each for each in found if not any(pairing.explains(finding, each.slope) for finding in findings)]


def _hidden_leaks(found: list[Weighed], shown: Sequence[Finding]) -> list[Line]:
    reported = {line for each in shown if each.code == "MEM901" for line in pairing.lines_of(each)}
    heavy = (each.slope for each in _unexplained(found, shown) if each.severity is not None)
    return sorted(set(filter(None, map(_retaining_line, heavy))) - reported)


def _retaining_line(slope: Slope) -> Line | None:
    """Where no line was seen to add to it, the loop is the best that can be named."""
    return next((stack[0] for stack in slope.stacks if stack), slope.during.line)


def _cause_of(finding: Finding, found: list[Weighed], leaks: dict[Line, Weighed]) -> Weighed | None:
    if finding.code == "MEM901":
        return next((leaks[line] for line in sorted(pairing.lines_of(finding)) if line in leaks), None)
    return next((each for each in found if pairing.explains(finding, each.slope)), None)


def _weighed_severity(finding: Finding, cause: Weighed) -> str:
    """What was measured outranks what the analysis guessed."""
    measured = cause.severity or Severity.NOTE
    return measured.value if measured is Severity.NOTE or finding.severity != "error" else finding.severity


def _fullest_card(trace: Trace, card: Card | None) -> _Card:
    cards = project(trace, with_skipped=False).cards
    number, peak = Peak.of_fullest(cards) if cards else (0, None)
    real = {each.card: each for each in trace.all(CardTotals)}
    totals = max(real.values(), key=lambda each: each.peak_allocated, default=None)
    capacity = card.usable if card else totals.capacity if totals else None
    allocated, reserved, room = trace.peak, None, None if capacity is None else capacity - CONTEXT_LOW
    if totals is not None:
        allocated, reserved = totals.peak_allocated, totals.peak_reserved
        room = (
            None if capacity is None else capacity - (CONTEXT_LOW if totals.outside is None or card else totals.outside)
        )
    elif trace.device == "virtual" and peak is not None:
        history = cards[number]
        allocated, reserved = peak.size, Replay(history.requests(), history.settings).peak_reserved(capacity)
        room = None if capacity is None or room is None else min(room, int(capacity * history.settings.fraction))
    return _Card(peak, allocated, reserved, capacity, None if room is None else room - allocated)


def _totals(recording: Recording, used: _Card, found: list[Weighed], hidden_leaks: int) -> Totals:
    trace = recording.trace
    holders = [each.holders for each in trace.all(PeakHolders)][-1:]
    return Totals(
        device=trace.device,
        rank=rank(),
        peak_allocated=used.peak_allocated if trace.device else None,
        peak_reserved=used.peak_reserved,
        capacity=used.capacity,
        out_of_memory=recording.has_run_out,
        steps_until_oom=min(filter(None, (each.steps_until_full for each in found)), default=None),
        outcome=recording.outcome,
        cause=recording.ending.cause or None,
        hidden_leaks=hidden_leaks,
        unseen=[each.text for each in recording.gaps if each.weight == "blocks"],
        lines=[
            {**place_of(line), "bytes": size}
            for line, size in (used.peak.largest("line", _MOST_NAMED) if used.peak else ())
        ],
        holders=[{"name": _name_among(each, held), "bytes": each.device_bytes} for held in holders for each in held],
    )


def _name_among(holder: Held, others: Sequence[Held]) -> str:
    """With its function, where another has a variable of the same name."""
    function, _, name = holder.name.partition(":")
    is_ambiguous = sum(each.name.partition(":")[2] == name for each in others) > 1
    return f"{name} in {function}()" if is_ambiguous and function else name
