"""Changes the source of cells inside a notebook's JSON text, and no other character."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from memlint.engine.text_edits import apply_edits
from memlint.findings import TextEdit

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,:\ufeff]*")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_Span = tuple[int, int]


def apply_to_notebook(text: str, edits: Sequence[TextEdit]) -> str:
    cells = list(_values(text, _member(text, text.index("{"), "cells")[0]))
    for number in sorted({each.cell for each in edits if each.cell}, reverse=True):
        start, end = _member(text, cells[number - 1][0], "source")
        source = apply_edits("".join(json.loads(text[start:end])), [each for each in edits if each.cell == number])
        text = text[:start] + _in_style_of(text[start:end], source) + text[end:]
    return text


def saved_lines(text: str) -> dict[int, list[int]]:
    """For each cell, the line of the JSON text on which each line of its source starts."""
    found: dict[int, list[int]] = {}
    line, counted = 1, 0
    for number, (cell, _) in enumerate(_values(text, _member(text, text.index("{"), "cells")[0]), 1):
        source = _members(text, cell).get("source", (cell, cell))
        pieces = list(_values(text, source[0])) if text[source[0]] == "[" else [source]
        for start, _ in pieces:
            line, counted = line + text.count("\n", counted, start), start
            found.setdefault(number, []).append(line)
    return found


def _values(text: str, opening: int) -> Iterator[_Span]:
    """Of an array, or the keys and values of an object in turn."""
    at = opening + 1
    while text[(at := _after_gap(text, at))] not in "]}":
        start, at = at, _DECODER.raw_decode(text, at)[1]
        yield start, at


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _member(text: str, opening: int, key: str) -> _Span:
    return _members(text, opening)[key]


def _members(text: str, opening: int) -> dict[str, _Span]:
    spans = list(_values(text, opening))
    return {json.loads(text[start:end]): value for (start, end), value in zip(spans[::2], spans[1::2], strict=True)}


def _in_style_of(old: str, source: str) -> str:
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=old.isascii())
    spans = list(_values(old, 0))
    spellings = {json.loads(old[start:end]): old[start:end] for start, end in spans}
    opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
    separator = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
    lines = [spellings.get(line) or json.dumps(line, ensure_ascii=old.isascii()) for line in _LINE.findall(source)]
    return opening + separator.join(lines) + closing
