"""Gives each static finding a verdict."""

from __future__ import annotations

import os
from dataclasses import dataclass

from memlint.findings import Finding
from memlint.probe.trace import Allocated, Freed, GraphRecorded, GraphUsed, Line, in_cell
from memlint.runtime.recording import Recording
from memlint.runtime.slopes import Slope
from memlint.runtime.traces import Trace
from memlint.runtime.weighing import Weighed

GROWTH_RULES = frozenset({"MEM101", "MEM102", "MEM103", "MEM106", "MEM109", "MEM401", "MEM402"})
MEASURABLE_RULES = GROWTH_RULES | {"MEM201", "MEM301"}
_CUT_THE_GRAPH = ("MEM101", "MEM102", "MEM401")
"""Their cures do, so they cannot explain a graph that is in use."""
_STEPS_TO_REFUTE = 2


@dataclass(frozen=True)
class Measurement:
    """Its fields are those of a finding's `runtime` key."""

    verdict: str
    holder: str | None = None
    device_bytes_per_step: int | None = None
    host_bytes_per_step: int | None = None
    graph_nodes_per_step: int | None = None
    wasted_bytes: int | None = None
    bound_bytes: int | None = None


def lines_of(finding: Finding) -> set[Line]:
    path = in_cell(os.path.abspath(finding.path), finding.cell)
    return {(path, line) for line in range(finding.line, finding.end_line + 1)}


def explains(finding: Finding, slope: Slope) -> bool:
    is_its_kind = finding.code in GROWTH_RULES and (finding.code != "MEM401" or slope.per_step.device_bytes > 0)
    if slope.is_differentiated and finding.code in _CUT_THE_GRAPH:
        return False
    return is_its_kind and any(not lines_of(finding).isdisjoint(stack) for stack in slope.stacks)


def confirmed_by(weighed: Weighed) -> Measurement:
    device, host, nodes = map(round, weighed.slope.per_step)
    bound = weighed.most_bytes if weighed.is_bounded else None
    return Measurement("confirmed", weighed.slope.holder, device, host, nodes, bound_bytes=bound)


def measure(finding: Finding, recording: Recording, slopes: list[Slope]) -> Measurement:
    """For a finding that explains none of the slopes."""
    lines, trace = lines_of(finding), recording.trace
    if finding.code in GROWTH_RULES:
        runs = (sum(not lines.isdisjoint(step.lines) for step in each.steps) for each in trace.passes.values())
        if max(runs, default=0) < _STEPS_TO_REFUTE:
            return Measurement("not-reached")
        # Growth whose holder was not found may be this very finding's.
        is_open = finding.code == "MEM106" or any(each.holder is None for each in slopes)
        return Measurement("not-measurable") if is_open else Measurement("refuted", None, 0, 0, 0)
    if finding.code == "MEM201":
        return _unused_graph(lines, recording)
    if finding.code == "MEM301" and trace.device != "cpu":
        moved = _moved_at(lines, trace)
        return Measurement("confirmed", wasted_bytes=moved) if moved else Measurement("not-reached")
    return Measurement("not-measurable")


def _unused_graph(lines: set[Line], recording: Recording) -> Measurement:
    trace = recording.trace
    graphs = {each.stack: each.size for each in trace.all(GraphRecorded) if not lines.isdisjoint(each.stack)}
    used = {each.stack for each in trace.all(GraphUsed)}
    unused = [size for stack, size in graphs.items() if size is not None and stack not in used]
    if unused and not recording.has_failed:
        return Measurement("confirmed", wasted_bytes=max(unused))
    return Measurement("not-measurable" if unused else "refuted" if graphs else "not-reached")


def _moved_at(lines: set[Line], trace: Trace) -> int:
    """The most that these lines held at once."""
    sizes: dict[int, int] = {}
    held = most = 0
    for event in trace.events:
        if isinstance(event, Allocated) and trace.sites[event.site].line in lines:
            sizes[event.block] = event.size
            most = max(most, held := held + event.size)
        elif isinstance(event, Freed):
            held -= sizes.pop(event.block, 0)
    return most
