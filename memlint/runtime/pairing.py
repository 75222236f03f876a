"""Gives each static finding a verdict, and picks out the growth that none of them explains."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

from memlint.findings import Finding
from memlint.runtime.recording import Line, Recording
from memlint.runtime.slopes import FEWEST_RISES, FEWEST_SAMPLES, Slope
from memlint.sizes import MIB

GROWTH_RULES = frozenset({"MEM101", "MEM102", "MEM103", "MEM106", "MEM401", "MEM402"})
MEASURABLE_RULES = GROWTH_RULES | {"MEM201", "MEM301"}
LEAST_DEVICE_BYTES = 2048
_LEAST_HOST_BYTES = 4096
_HOST_BYTES_AN_EPOCH = 32 * MIB
"""Below these, growth is a history of losses or labels that is kept on purpose."""


@dataclass(frozen=True)
class Measurement:
    """Its fields are those of a finding's `runtime` key."""

    verdict: str
    holder: str | None = None
    device_bytes_per_step: int | None = None
    host_bytes_per_step: int | None = None
    graph_nodes_per_step: int | None = None
    wasted_bytes: int | None = None


def lines_of(finding: Finding) -> set[Line]:
    path = os.path.abspath(finding.path)
    return {(path, line) for line in range(finding.line, finding.end_line + 1)}


def explains(finding: Finding, slope: Slope) -> bool:
    is_its_kind = finding.code in GROWTH_RULES and (finding.code != "MEM401" or slope.per_step.device_bytes > 0)
    return is_its_kind and any(not lines_of(finding).isdisjoint(stack) for stack in slope.stacks)


def confirmed_by(slope: Slope) -> Measurement:
    return Measurement("confirmed", slope.holder, *map(round, slope.per_step))


def measure(finding: Finding, recording: Recording, slopes: list[Slope]) -> Measurement:
    """For a finding that explains none of the slopes."""
    lines = lines_of(finding)
    if finding.code in GROWTH_RULES:
        passes = [each for each in recording.passes.values() if len(each.samples) >= FEWEST_SAMPLES]
        ran_enough = any(each.lines[line] >= FEWEST_RISES for each in passes for line in lines)
        if not ran_enough:
            return Measurement("not-reached")
        # Growth whose holder was not found may be this very finding's.
        is_open = finding.code == "MEM106" or any(each.holder is None for each in slopes)
        return Measurement("not-measurable") if is_open else Measurement("refuted", None, 0, 0, 0)
    if finding.code == "MEM201":
        return _unused_graph(lines, recording)
    if finding.code == "MEM301" and recording.facts.get("device") != "cpu":
        moved = sum(recording.bytes_by_line.get(line, 0) for line in lines)
        return Measurement("confirmed", wasted_bytes=moved) if moved else Measurement("not-reached")
    return Measurement("not-measurable")


def _unused_graph(lines: set[Line], recording: Recording) -> Measurement:
    graphs = {stack: size for stack, size in recording.graphs.items() if not lines.isdisjoint(stack)}
    unused = [size for stack, size in graphs.items() if size is not None and stack not in recording.differentiated]
    if unused and recording.outcome in ("finished", "stopped", "out-of-memory"):
        return Measurement("confirmed", wasted_bytes=max(unused))
    return Measurement("refuted" if graphs and not unused else "not-reached")


def unexplained(slopes: list[Slope], findings: Iterable[Finding]) -> list[Slope]:
    findings = list(findings)
    return [each for each in slopes if _matters(each) and not any(explains(finding, each) for finding in findings)]


def _matters(slope: Slope) -> bool:
    device, host, nodes = slope.per_step
    if slope.is_bounded:
        return False
    if nodes > 0 or device >= LEAST_DEVICE_BYTES:
        return True
    # Predictions are meant to be collected on the host.
    length = slope.during.length
    is_much = slope.during.trains and (length is None or length * host >= _HOST_BYTES_AN_EPOCH)
    return host >= _LEAST_HOST_BYTES and (slope.survives_epoch or is_much)
