"""What a format is given to show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from memlint.findings import Finding, Report

SourceLines = Callable[[str, "int | None"], list[str]]


@dataclass(frozen=True)
class View:
    report: Report
    lines_of: SourceLines
    paths: Sequence[str] = ()
    """Of all checked files, also the clean ones."""
    remarks: Mapping[Finding, str] = field(default_factory=dict)
    """What the runtime check measured."""

    def line(self, path: str, cell: int | None, number: int) -> str:
        lines = self.lines_of(path, cell)
        return lines[number - 1] if 0 < number <= len(lines) else ""
