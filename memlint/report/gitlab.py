"""The `gitlab` format: a Code Quality report."""

from __future__ import annotations

import hashlib
from collections import Counter

from memlint.findings import FileError, Finding
from memlint.report.json_format import dumps
from memlint.report.repository import Repository, in_cell
from memlint.report.view import View

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(view: View) -> str:
    repository, seen = Repository(view), Counter[str]()

    def entry(item: Finding | FileError, check: str, severity: str, identity: str) -> dict[str, object]:
        seen[identity] += 1  # GitLab shows one entry for each fingerprint
        return {
            "description": in_cell(item) + item.message,
            "check_name": check,
            "fingerprint": hashlib.sha256(f"{identity}:{seen[identity]}".encode(errors="replace")).hexdigest()[:32],
            "severity": severity,
            "location": {"path": repository.path(item), "lines": {"begin": repository.line(item)}},
        }

    findings = [entry(each, each.code, _SEVERITIES[each.severity], each.fingerprint) for each in view.report.findings]
    errors = [entry(each, f"{each.kind}-error", "blocker", repository.path(each)) for each in view.report.errors]
    return dumps([*findings, *errors])
