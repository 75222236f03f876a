"""The `gitlab` format: a Code Quality report."""

from __future__ import annotations

import hashlib
from collections import Counter

from memlint.findings import FileError, Finding
from memlint.report.json_format import dumps
from memlint.report.view import View, in_cell

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(view: View) -> str:
    seen: Counter[str] = Counter()

    def entry(item: Finding | FileError, check: str, severity: str, identity: str) -> dict[str, object]:
        seen[identity] += 1  # GitLab shows one entry for each fingerprint
        return {
            "description": in_cell(item.cell, item.line) + item.message,
            "check_name": check,
            "fingerprint": hashlib.sha256(f"{identity}:{seen[identity]}".encode(errors="replace")).hexdigest()[:32],
            "severity": severity,
            "location": {"path": item.path, "lines": {"begin": item.line if item.cell is None else 1}},
        }

    findings = [entry(each, each.code, _SEVERITIES[each.severity], each.fingerprint) for each in view.report.findings]
    return dumps([*findings, *(entry(each, f"{each.kind}-error", "blocker", each.path) for each in view.report.errors)])
