"""The `github` format: workflow commands that GitHub Actions shows as annotations."""

from __future__ import annotations

from memlint.findings import FileError, Finding
from memlint.report.terminal import location
from memlint.report.view import View, in_cell

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render(view: View) -> str:
    return "".join([*map(_finding, view.report.findings), *map(_error, view.report.errors)])


def _finding(finding: Finding) -> str:
    place: dict[str, object] = {"line": finding.line, "endLine": finding.end_line}
    if finding.line == finding.end_line:  # columns are allowed only within one line
        place |= {"col": finding.column, "endColumn": finding.end_column}
    lines = [
        finding.message,
        *(f"{location(each)}: {each.message}" for each in finding.related),
        f"help: {finding.help}",
    ]
    return _command(_COMMANDS[finding.severity], f"{finding.code} {finding.name}", finding, place, "\n".join(lines))


def _error(error: FileError) -> str:
    return _command("error", "memlint could not check this file", error, {"line": error.line}, error.message)


def _command(name: str, title: str, item: Finding | FileError, place: dict[str, object], message: str) -> str:
    properties = {"title": title, "file": item.path, **(place if item.cell is None else {})}
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{name} {listed}::{_escaped(in_cell(item.cell, item.line) + message)}\n"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
