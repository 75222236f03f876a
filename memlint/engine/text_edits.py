"""Applies fixes to the text as it was saved, so that every other character stays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from memlint.findings import Finding, TextEdit
from memlint.source.document import LINE_BREAK

_Point = tuple[int, int, int]


def compatible_fixes(findings: Iterable[Finding], fixed_last: Collection[str], *, unsafe: bool) -> list[Finding]:
    """Those whose fixes can be applied together. The others get their turn in the next pass."""
    fixable = [each for each in findings if each.fix and (unsafe or each.fix.applicability == "safe")]
    counts = Counter(each.code for each in fixable)
    first_of_code = {each.code: each for each in reversed(fixable)}
    waiting = [each for code, each in first_of_code.items() if each.fingerprint in fixed_last and counts[code] > 1]
    chosen: list[Finding] = []
    for finding in sorted((each for each in fixable if each not in waiting), key=lambda each: _extent(each)[1]):
        if not chosen or _extent(chosen[-1])[1] < _extent(finding)[0]:
            chosen.append(finding)
    return chosen


def _extent(finding: Finding) -> tuple[_Point, _Point]:
    assert finding.fix is not None
    first, last = finding.fix.edits[0], finding.fix.edits[-1]
    return (first.cell or 0, first.line, first.column), (last.cell or 0, last.end_line, last.end_column)


def apply_edits(text: str, edits: Sequence[TextEdit]) -> str:
    """The edits are in order, and do not overlap."""
    breaks = list(LINE_BREAK.finditer(text))
    starts = [int(text.startswith("\ufeff")), *(each.end() for each in breaks), len(text)]
    pieces, at = [], 0
    for edit in edits:
        line_end = breaks[min(edit.line, len(breaks)) - 1][0] if breaks else "\n"
        pieces += [text[at : starts[edit.line - 1] + edit.column - 1], edit.text.replace("\n", line_end)]
        at = starts[edit.end_line - 1] + edit.end_column - 1
    return "".join([*pieces, text[at:]])
