"""The `sarif` format, version 2.1.0."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote

from memlint.engine import catalogue
from memlint.findings import FileError, Finding, Related, TextEdit
from memlint.report.json_format import dumps
from memlint.report.view import View, in_cell
from memlint.rulekit import Rule
from memlint.version import VERSION

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_Object = dict[str, object]


def render(view: View) -> str:
    rules, errors = catalogue.all_rules(), view.report.errors
    run = {
        "tool": {"driver": {"name": "memlint", "version": VERSION, "rules": [_rule(each) for each in rules.values()]}},
        "invocations": [
            {
                "executionSuccessful": all(each.kind != "internal" for each in errors),
                "toolExecutionNotifications": [_notification(each) for each in errors],
            }
        ],
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, list(rules).index(each.code)) for each in view.report.findings],
    }
    return dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> _Object:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": _braces_doubled(rule.page), "markdown": _braces_doubled(rule.page)},
        "defaultConfiguration": {"level": rule.severity.replace(",", " ").split()[0]},
    }


def _result(finding: Finding, rule_index: int) -> _Object:
    result: _Object = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(f"{in_cell(finding.cell, finding.line)}{finding.message}. Help: {finding.help}"),
        "locations": [_location(finding)],
        "relatedLocations": [
            {"id": number, "message": _message(in_cell(each.cell, each.line) + each.message), **_location(each)}
            for number, each in enumerate(finding.related, 1)
        ],
        "partialFingerprints": {"memlint/v1": finding.fingerprint},
    }
    if finding.fix is not None and finding.cell is None:
        replacements = [
            {"deletedRegion": _region(each), "insertedContent": {"text": each.text}} for each in finding.fix.edits
        ]
        change = {"artifactLocation": _artifact(finding.path), "replacements": replacements}
        result["fixes"] = [
            {
                "description": _message(f"{finding.fix.message} ({finding.fix.applicability})"),
                "artifactChanges": [change],
            }
        ]
    return result


def _notification(error: FileError) -> _Object:
    place = {
        "artifactLocation": _artifact(error.path),
        "region": {"startLine": error.line if error.cell is None else 1},
    }
    return {
        "level": "error",
        "message": _message(in_cell(error.cell, error.line) + error.message),
        "locations": [{"physicalLocation": place}],
    }


def _location(span: Finding | Related) -> _Object:
    region = _region(span) if span.cell is None else {"startLine": 1}
    return {"physicalLocation": {"artifactLocation": _artifact(span.path), "region": region}}


def _artifact(path: str) -> _Object:
    return {"uri": quote(os.fsencode(path)), "uriBaseId": _ROOT}


def _region(span: Finding | Related | TextEdit) -> _Object:
    return {"startLine": span.line, "startColumn": span.column, "endLine": span.end_line, "endColumn": span.end_column}


def _message(text: str) -> _Object:
    """`{0}` is a placeholder in SARIF, and `[text](1)` a link."""
    return {"text": _braces_doubled(text).replace("](", "\\](")}


def _braces_doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
