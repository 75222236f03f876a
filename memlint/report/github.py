"""The `github` format: workflow commands that GitHub Actions shows as annotations."""

from __future__ import annotations

from dataclasses import replace

from memlint.findings import FileError, Finding, Gap
from memlint.report.repository import Repository, in_cell
from memlint.report.terminal import location, printable_lines
from memlint.report.view import View

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render(view: View) -> str:
    repository = Repository(view)
    findings = [_finding(repository, each) for each in view.report.findings]
    title = "memlint could not check this file"
    errors = [_command(repository, each, "error", {"title": title}, each.message) for each in view.report.errors]
    title = "memlint could not read this file, so findings in others may be missing"
    unread = [each for each in view.report.gaps if each.kind == "context"]
    gaps = [_command(repository, each, "warning", {"title": title}, each.message) for each in unread]
    return "".join([*findings, *errors, *gaps])


def _finding(repository: Repository, finding: Finding) -> str:
    properties: dict[str, object] = {"title": f"{finding.code} {finding.name}"}
    if finding.cell is None:
        properties["endLine"] = finding.end_line
        if finding.line == finding.end_line:  # columns are allowed only within one line
            properties |= {"col": finding.column, "endColumn": finding.end_column}
    related = [f"{location(replace(each, path=repository.path(each)))}: {each.message}" for each in finding.related]
    message = "\n".join([finding.message, *related, f"help: {finding.help}"])
    return _command(repository, finding, _COMMANDS[finding.severity], properties, message)


def _command(
    repository: Repository, item: Finding | FileError | Gap, name: str, more: dict[str, object], message: str
) -> str:
    properties = {"title": more["title"], "file": repository.path(item), "line": repository.line(item), **more}
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{name} {listed}::{_escaped(in_cell(item) + message)}\n"


def _escaped(text: str) -> str:
    return printable_lines(text).replace("%", "%25").replace("\n", "%0A").replace("\t", " ")
