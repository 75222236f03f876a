"""The results of a check. Their fields are those of the JSON output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Related:
    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int
    message: str


@dataclass(frozen=True)
class TextEdit:
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


@dataclass(frozen=True)
class SuggestedFix:
    applicability: str
    message: str
    edits: tuple[TextEdit, ...]


@dataclass(frozen=True)
class Finding:
    """Lines and columns start at 1, columns count code points, and the end column is exclusive."""

    code: str
    name: str
    severity: str
    message: str
    help: str
    fingerprint: str
    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int
    related: tuple[Related, ...] = ()
    fix: SuggestedFix | None = None


@dataclass(frozen=True)
class FileError:
    """Why a file, or a cell of it, was not checked."""

    kind: str
    path: str
    cell: int | None
    line: int
    column: int
    message: str


@dataclass(frozen=True)
class Gap:
    """What the analysis did not see, so that a finding may be missing. It fails no run."""

    kind: str
    path: str
    cell: int | None
    line: int
    column: int
    message: str


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    errors: tuple[FileError, ...]
    files_checked: int
    gaps: tuple[Gap, ...] = ()


def position_of(item: Finding | FileError | Gap) -> tuple[str, int, int, int, str]:
    return item.path, item.cell or 0, item.line, item.column, getattr(item, "code", "")


def reaches(severity: str, threshold: str) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(threshold)


def finding_from_json(fields: dict[str, Any]) -> Finding:
    fix = fields["fix"] and SuggestedFix(
        **{**fields["fix"], "edits": tuple(TextEdit(**each) for each in fields["fix"]["edits"])}
    )
    return Finding(**{**fields, "related": tuple(Related(**each) for each in fields["related"]), "fix": fix})
