"""The `lsp` format: a `PublishDiagnosticsParams` for each checked file. The language server sends the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memlint.engine.discovery import absolute
from memlint.findings import FileError, Finding, Related, TextEdit
from memlint.report.json_format import dumps
from memlint.report.view import SourceLines, View

_SEVERITIES = {"error": 1, "warning": 2, "note": 3}
_DEPRECATED_TAG = 2
_UNIT_BYTES = {"utf-8": 1, "utf-16": 2, "utf-32": 4}
_Object = dict[str, Any]


def _file_uri(path: str, cell: int | None) -> str:
    return absolute(Path(path)).as_uri() + ("" if cell is None else f"#cell={cell}")


@dataclass(frozen=True)
class Translator:
    lines_of: SourceLines
    uri_of: Callable[[str, int | None], str] = _file_uri
    encoding: str = "utf-16"

    def diagnostic(self, finding: Finding) -> _Object:
        related = [
            {
                "location": {"uri": self.uri_of(each.path, each.cell), "range": self.range(each.path, each)},
                "message": each.message,
            }
            for each in finding.related
        ]
        return {
            "range": self.range(finding.path, finding),
            "severity": _SEVERITIES[finding.severity],
            "code": finding.code,
            "source": "memlint",
            "message": f"{finding.message}\nhelp: {finding.help}",
            "tags": [_DEPRECATED_TAG] if finding.name == "deprecated-variable" else [],
            "relatedInformation": related,
        }

    def error(self, error: FileError, severity: str = "error") -> _Object:
        span = TextEdit(error.cell, error.line, error.column, error.line, error.column + 1, "")
        return {
            "range": self.range(error.path, span),
            "severity": _SEVERITIES[severity],
            "source": "memlint",
            "message": error.message,
        }

    def range(self, path: str, span: Finding | Related | TextEdit) -> _Object:
        lines = self.lines_of(path, span.cell)
        return {
            "start": self._position(lines, span.line, span.column),
            "end": self._position(lines, span.end_line, span.end_column),
        }

    def _position(self, lines: list[str], line: int, column: int) -> dict[str, int]:
        before = lines[line - 1][: column - 1] if 0 < line <= len(lines) else ""
        encoded = before.encode(self.encoding if self.encoding == "utf-8" else f"{self.encoding}-le", "surrogatepass")
        return {"line": max(line - 1, 0), "character": len(encoded) // _UNIT_BYTES[self.encoding]}


def render(view: View) -> str:
    translator = Translator(view.lines_of)
    published: dict[str, list[_Object]] = {_file_uri(each, None): [] for each in view.paths}
    for finding in view.report.findings:
        published.setdefault(_file_uri(finding.path, finding.cell), []).append(translator.diagnostic(finding))
    for error in view.report.errors:
        published.setdefault(_file_uri(error.path, error.cell), []).append(translator.error(error))
    return dumps([{"uri": uri, "diagnostics": diagnostics} for uri, diagnostics in sorted(published.items())])
