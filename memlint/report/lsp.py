"""The `lsp` format: a `PublishDiagnosticsParams` for each checked file. The language server sends the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types
from lsprotocol.converters import get_converter
from pygls.workspace import PositionCodec

from memlint.engine.discovery import absolute
from memlint.findings import FileError, Finding, Related, TextEdit
from memlint.report.json_format import dumps
from memlint.report.view import SourceLines, View

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


def _file_uri(path: str, cell: int | None) -> str:
    return absolute(Path(path)).as_uri() + ("" if cell is None else f"#cell={cell}")


@dataclass(frozen=True)
class Translator:
    lines_of: SourceLines
    uri_of: Callable[[str, int | None], str] = _file_uri
    codec: PositionCodec = field(default_factory=PositionCodec)

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(self.uri_of(each.path, each.cell), self.range(each.path, each)), each.message
            )
            for each in finding.related
        ]
        return types.Diagnostic(
            range=self.range(finding.path, finding),
            message=f"{finding.message}\nhelp: {finding.help}",
            severity=_SEVERITIES[finding.severity],
            code=finding.code,
            source="memlint",
            tags=[types.DiagnosticTag.Deprecated] if finding.name == "deprecated-variable" else [],
            related_information=related,
        )

    def error(self, error: FileError, severity: str = "error") -> types.Diagnostic:
        span = TextEdit(error.cell, error.line, error.column, error.line, error.column + 1, "")
        return types.Diagnostic(self.range(error.path, span), error.message, _SEVERITIES[severity], source="memlint")

    def range(self, path: str, span: Finding | Related | TextEdit) -> types.Range:
        start = types.Position(max(span.line - 1, 0), span.column - 1)
        end = types.Position(max(span.end_line - 1, 0), span.end_column - 1)
        return self.codec.range_to_client_units(self.lines_of(path, span.cell), types.Range(start, end))


def render(view: View) -> str:
    translator = Translator(view.lines_of)
    published: dict[str, list[types.Diagnostic]] = {_file_uri(each, None): [] for each in view.paths}
    for finding in view.report.findings:
        published.setdefault(_file_uri(finding.path, finding.cell), []).append(translator.diagnostic(finding))
    for error in view.report.errors:
        published.setdefault(_file_uri(error.path, error.cell), []).append(translator.error(error))
    return dumps(
        get_converter().unstructure([types.PublishDiagnosticsParams(uri, published[uri]) for uri in sorted(published)])
    )
