"""The code cells of a Jupyter notebook as one document."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from memlint.source.comments import COMMENT_OR_STRING
from memlint.source.document import Document, Segment, SourceError, with_plain_line_ends
from memlint.source.limits import refuse_size

_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "mprun", "lprun"})
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+)")
_TIMED_STATEMENT = re.compile(r"%time[ \t]+(?=[\w(\[])")
_ESCAPE = re.compile(
    r"""(?P<assignment>[\w.,\[\]() \t]+=[ \t]*)?[!%]
    |\?|[\w.*]+\?\??[ \t]*$
    |(?:pip|conda|cd|ls|mkdir|cat|rm|cp|mv)[ \t]+(?:[\w~/"'$]|\.[./]|-[-\w])""",
    re.VERBOSE,
)
_LINE_OR_LITERAL = re.compile(COMMENT_OR_STRING.pattern + r"|\\\n|[()\[\]{}\n]", COMMENT_OR_STRING.flags)


def load_notebook(text: str) -> dict[str, Any]:
    try:
        notebook = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise SourceError("notebook", f"not valid JSON: {error.msg}", error.lineno, error.colno) from error
    except (RecursionError, ValueError) as error:
        raise SourceError("notebook", "not a notebook: its JSON is too deep or holds too long a number") from error
    if isinstance(notebook, dict) and "worksheets" in notebook:
        raise SourceError("notebook", "notebook format 3 is not supported; open and save it in Jupyter to upgrade it")
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise SourceError("notebook", "not a notebook: it has no list of cells")
    return notebook


def code_cells(notebook: dict[str, Any]) -> dict[int, str]:
    """The source of each Python cell, by its number among all cells."""
    if not _is_python(notebook.get("metadata")):
        return {}
    cells = {}
    for number, cell in enumerate(notebook["cells"], 1):
        if not isinstance(cell, dict):
            raise SourceError("notebook", "not a notebook: a cell is not an object", cell=number)
        if cell.get("cell_type") == "code":
            source = cell.get("source") or ""
            pieces = source if isinstance(source, list) else [source]
            if not all(isinstance(piece, str) for piece in pieces):
                raise SourceError("notebook", "not a notebook: a cell's source is not text", cell=number)
            cells[number] = "".join(pieces)
    return cells


def document_of_cells(cells: Iterable[tuple[int, str]]) -> Document:
    sources = [(number, with_plain_line_ends(source)) for number, source in cells]
    refuse_size(sum(len(source) for _, source in sources))
    segments, start = [], 0
    for number, source in sources:
        segments.append(Segment(number, start, start + len(source)))
        start += len(source)
    python = "".join(_without_magics(source) for _, source in sources)
    return Document(python, "".join(source for _, source in sources), tuple(segments))


def _is_python(metadata: object) -> bool:
    for section, key in (("kernelspec", "language"), ("language_info", "name")):
        entry = metadata.get(section) if isinstance(metadata, dict) else None
        if isinstance(entry, dict) and isinstance(entry.get(key), str) and entry[key]:
            return "python" in entry[key].lower()
    return True


def _without_magics(source: str) -> str:
    """Python of the same length, with everything in its place."""
    cell_magic = _CELL_MAGIC.match(source)
    if cell_magic and cell_magic[1] not in _PYTHON_CELL_MAGICS:
        return _blank(source)
    pieces, at = [], 0
    while at < len(source):
        line = source[at : source.index("\n", at)]
        code = line.lstrip(" \t")
        start = at + len(line) - len(code)
        pieces.append(source[at:start])
        if timed := _TIMED_STATEMENT.match(code):
            pieces.append("0;".ljust(timed.end()))
            start += timed.end()
        elif escape := _ESCAPE.match(code):
            kept = escape["assignment"] or ""
            at = _end_of_escape(source, start)
            pieces.append(kept + "0" + _blank(source[start + len(kept) + 1 : at]))
            continue
        at = _end_of_statement(source, start)
        pieces.append(source[start:at])
    return "".join(pieces)


def _end_of_escape(source: str, start: int) -> int:
    end = source.index("\n", start)
    while source[end - 1] == "\\" and end + 1 < len(source):
        end = source.index("\n", end + 1)
    return end + 1


def _end_of_statement(source: str, start: int) -> int:
    """A `%` that begins a continuation line is an operator, so lines are read in logical units."""
    depth = 0
    for token in _LINE_OR_LITERAL.finditer(source, start):
        if token[0] == "\n" and depth <= 0:
            return token.end()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    return len(source)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
