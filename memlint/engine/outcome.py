"""What checking one file yields, before any configuration is applied. Paths in it are absolute."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from memlint.findings import FileError, Finding, Gap, finding_from_json


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    warnings: list[FileError] = field(default_factory=list)
    """About suppression comments."""
    gaps: list[Gap] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    """The project's files that it imports, and others that the analysis could not read."""
    statements: dict[str, str] = field(default_factory=dict)
    """For each fingerprint, the part of the finding's identity that a renamed file keeps."""
    fixed_last: list[str] = field(default_factory=list)
    """Fingerprints of findings whose fix waits for the rule's others."""
    inputs: dict[str, str] = field(default_factory=dict)
    """A digest of each file, folder and search that the findings depend on."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), **{key: [asdict(each) for each in getattr(self, key)] for key in _RECORDS}}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Outcome:
        return cls(**{**fields, **{key: [read(each) for each in fields[key]] for key, read in _RECORDS.items()}})


_RECORDS: dict[str, Callable[[dict[str, Any]], object]] = {
    "findings": finding_from_json,
    "errors": lambda fields: FileError(**fields),
    "warnings": lambda fields: FileError(**fields),
    "gaps": lambda fields: Gap(**fields),
}
