"""What checking one file yields, before any configuration is applied. Paths in it are absolute."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from memlint.findings import FileError, Finding, finding_from_json


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    warnings: list[FileError] = field(default_factory=list)
    """About suppression comments."""
    fixed_last: list[str] = field(default_factory=list)
    """Fingerprints of findings whose fix waits for the rule's others."""
    inputs: dict[str, str] = field(default_factory=dict)
    """A digest of each file, folder and search that the findings depend on."""

    def to_json(self) -> dict[str, Any]:
        records = {key: [asdict(each) for each in getattr(self, key)] for key in ("findings", "errors", "warnings")}
        return {**records, "fixed_last": self.fixed_last, "inputs": self.inputs}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Outcome:
        errors, warnings = ([FileError(**each) for each in fields[key]] for key in ("errors", "warnings"))
        return cls(
            [finding_from_json(each) for each in fields["findings"]],
            errors,
            warnings,
            fields["fixed_last"],
            fields["inputs"],
        )
