"""A buffer's result as diagnostics, code actions and hovers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from memlint.engine import catalogue
from memlint.engine.suppression import suppressible_span
from memlint.findings import Finding, TextEdit
from memlint.report import manual
from memlint.report.lsp import Translator
from memlint.server.analyst import Analyst, Result
from memlint.server.shifting import unchanged_ends
from memlint.source import deep_stack
from memlint.source import nodes as n
from memlint.source.document import LINE_BREAK, SourceError

FIX_ALL = "source.fixAll.memlint"
QUICK_FIX = "quickfix"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Answers:
    def __init__(self, analyst: Analyst, result: Result, codec: PositionCodec) -> None:
        self._analyst, self._result, self._buffer = analyst, result, result.buffer
        self._path = str(result.buffer.path)
        self._lines: dict[tuple[str, int | None], list[str]] = {}
        self._translator = Translator(self._lines_of, self._uri_of, codec)

    def publications(self) -> Iterator[types.PublishDiagnosticsParams]:
        result, translator = self._result, self._translator
        for cell, part in self._buffer.parts.items():
            diagnostics = [translator.diagnostic(each) for each in result.findings if each.cell == cell]
            diagnostics += [translator.error(each) for each in result.outcome.errors if each.cell in (cell, None)]
            diagnostics += [translator.error(each, "warning") for each in result.outcome.warnings if each.cell == cell]
            yield types.PublishDiagnosticsParams(part.uri, diagnostics, part.version)

    def hover(self, uri: str, position: types.Position) -> types.Hover | None:
        findings = self._within(uri, types.Range(position, position), whole_lines=False)
        pages = [manual.page(catalogue.all_rules()[code]) for code in dict.fromkeys(each.code for each in findings)]
        if not pages:
            return None
        contents = types.MarkupContent(types.MarkupKind.Markdown, "\n---\n\n".join(pages))
        return types.Hover(contents, self._translator.range(self._path, findings[0]))

    def actions(self, uri: str, span: types.Range, kinds: Sequence[str] | None) -> list[types.CodeAction]:
        def is_wanted(kind: str) -> bool:
            return not kinds or any(f"{kind}.".startswith(f"{each}.") for each in kinds)

        if not self._result.parses:
            return []
        findings = self._within(uri, span, whole_lines=True)
        actions = [action for each in findings for action in self._quick_fixes(each)] if is_wanted(QUICK_FIX) else []
        has_safe_fix = any(each.fix and each.fix.applicability == "safe" for each in self._result.findings)
        if is_wanted(FIX_ALL) and has_safe_fix and (kinds or findings):
            edit = self._edit(self._all_safe_edits())
            actions.append(types.CodeAction("memlint: apply all safe fixes", FIX_ALL, edit=edit))
        return actions

    def _quick_fixes(self, finding: Finding) -> Iterator[types.CodeAction]:
        diagnostics = [self._translator.diagnostic(finding)]
        if (fix := finding.fix) is not None:
            is_safe = fix.applicability == "safe"
            title = f"{finding.code}: {fix.message}{'' if is_safe else ' (unsafe)'}"
            yield types.CodeAction(title, QUICK_FIX, diagnostics, is_preferred=is_safe, edit=self._edit(fix.edits))
        comment = self._edit([self._ignore_comment(finding)])
        yield types.CodeAction(f"{finding.code}: Ignore on this line", QUICK_FIX, diagnostics, edit=comment)

    def _ignore_comment(self, finding: Finding) -> TextEdit:
        """On the statement's last line, as an earlier one may end inside a string or with a backslash."""
        module = deep_stack.run(lambda: self._analyst.workspace.module(self._buffer.path).holding(finding.cell))
        offset = module.document.offset(finding.cell, finding.line, finding.column)
        cell, line, column = module.document.position(suppressible_span(module, n.Node(offset, offset))[1])
        return TextEdit(cell, line, column, line, column, f"  # memlint: ignore[{finding.code}]")

    def _all_safe_edits(self) -> Iterator[TextEdit]:
        for cell, part in self._analyst.with_safe_fixes(self._result).parts.items():
            old, new = _LINE.findall(self._buffer.parts[cell].text), _LINE.findall(part.text)
            if old != new:
                top, bottom = unchanged_ends(old, new)
                end = LINE_BREAK.split("".join(old[: len(old) - bottom]))
                yield TextEdit(
                    cell,
                    top + 1,
                    1,
                    len(end),
                    len(end[-1]) + 1,
                    LINE_BREAK.sub("\n", "".join(new[top : len(new) - bottom])),
                )

    def _edit(self, edits: Iterable[TextEdit]) -> types.WorkspaceEdit:
        changes: dict[str, list[types.TextEdit]] = {}
        for edit in edits:
            part = self._buffer.parts[edit.cell]
            line_end = found[0] if (found := LINE_BREAK.search(part.text)) else "\n"
            changes.setdefault(part.uri, []).append(
                types.TextEdit(self._translator.range(self._path, edit), edit.text.replace("\n", line_end))
            )
        return types.WorkspaceEdit(changes)

    def _within(self, uri: str, span: types.Range, *, whole_lines: bool) -> list[Finding]:
        def point(position: types.Position) -> tuple[int, int]:
            return position.line, 0 if whole_lines else position.character

        cell = self._buffer.cell_of(uri)
        ranges = [
            (each, self._translator.range(self._path, each)) for each in self._result.findings if each.cell == cell
        ]
        return [
            each for each, own in ranges if point(own.start) <= point(span.end) and point(span.start) <= point(own.end)
        ]

    def _lines_of(self, path: str, cell: int | None) -> list[str]:
        if (path, cell) not in self._lines:
            try:
                is_own = path == self._path and cell in self._buffer.parts
                lines = (
                    LINE_BREAK.split(self._buffer.parts[cell].text)
                    if is_own
                    else self._analyst.workspace.document(Path(path)).lines(cell)
                )
            except SourceError:
                lines = []
            self._lines[path, cell] = lines
        return self._lines[path, cell]

    def _uri_of(self, path: str, cell: int | None) -> str:
        return self._buffer.parts[cell].uri if path == self._path else Path(path).as_uri()
