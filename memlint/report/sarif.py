"""The `sarif` format, version 2.1.0."""

from __future__ import annotations

import os
from collections import Counter
from urllib.parse import quote

from memlint.engine import catalogue
from memlint.findings import FileError, Finding, Gap, Related, TextEdit
from memlint.report.json_format import dumps
from memlint.report.repository import Located, Repository, in_cell
from memlint.report.view import View
from memlint.rulekit import Rule
from memlint.version import VERSION

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_Object = dict[str, object]


def render(view: View) -> str:
    rules, errors = catalogue.all_rules(), view.report.errors
    notices: list[FileError | Gap] = [*errors, *view.report.gaps]
    repository, seen = Repository(view), Counter[str]()
    run = {
        "tool": {"driver": {"name": "memlint", "version": VERSION, "rules": [_rule(each) for each in rules.values()]}},
        "invocations": [
            {
                "executionSuccessful": all(each.kind != "internal" for each in errors),
                "toolExecutionNotifications": [_notification(repository, each) for each in notices],
            }
        ],
        "originalUriBaseIds": {_ROOT: {"uri": repository.root.as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(repository, each, list(rules).index(each.code), seen) for each in view.report.findings],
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


def _result(repository: Repository, finding: Finding, rule_index: int, seen: Counter[str]) -> _Object:
    fingerprints = {"memlint/v1": finding.fingerprint}
    seen[finding.fingerprint] += 1
    if finding.cell is not None:
        # GitHub tells alerts apart by this key. It would hash the line, which can hold a whole cell or notebook.
        fingerprints["primaryLocationLineHash"] = f"{finding.fingerprint}:{seen[finding.fingerprint]}"
    result: _Object = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(f"{in_cell(finding)}{finding.message}. Help: {finding.help}"),
        "locations": [_location(repository, finding)],
        "relatedLocations": [
            {"id": number, "message": _message(in_cell(each) + each.message), **_location(repository, each)}
            for number, each in enumerate(finding.related, 1)
        ],
        "partialFingerprints": fingerprints,
    }
    if finding.fix is not None and finding.cell is None:
        replacements = [
            {"deletedRegion": _region(each), "insertedContent": {"text": each.text}} for each in finding.fix.edits
        ]
        change = {"artifactLocation": _artifact(repository.path(finding)), "replacements": replacements}
        result["fixes"] = [
            {
                "description": _message(f"{finding.fix.message} ({finding.fix.applicability})"),
                "artifactChanges": [change],
            }
        ]
    return result


def _notification(repository: Repository, item: FileError | Gap) -> _Object:
    return {
        "level": "error" if isinstance(item, FileError) else "warning",
        "message": _message(in_cell(item) + item.message),
        "locations": [_location(repository, item)],
    }


def _location(repository: Repository, item: Located) -> _Object:
    region: _Object = {"startLine": repository.line(item)}
    if isinstance(item, Finding | Related) and item.cell is None:
        region = _region(item)
    return {"physicalLocation": {"artifactLocation": _artifact(repository.path(item)), "region": region}}


def _artifact(path: str) -> _Object:
    return {"uri": quote(os.fsencode(path)), "uriBaseId": _ROOT}


def _region(span: Finding | Related | TextEdit) -> _Object:
    return {"startLine": span.line, "startColumn": span.column, "endLine": span.end_line, "endColumn": span.end_column}


def _message(text: str) -> _Object:
    """`{0}` is a placeholder in SARIF, and `[text](1)` a link."""
    return {"text": _braces_doubled(text).replace("](", "\\](")}


def _braces_doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
