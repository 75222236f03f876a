"""The `json` format."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from memlint.findings import Report
from memlint.report.view import View

VERSION = 1


def as_object(report: Report) -> dict[str, Any]:
    lists = {key: [asdict(each) for each in getattr(report, key)] for key in ("findings", "errors", "gaps")}
    return {"version": VERSION, "files_checked": report.files_checked, **lists}


def dumps(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"


def render(view: View) -> str:
    return dumps(as_object(view.report))
