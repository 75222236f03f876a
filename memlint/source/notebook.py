"""The code cells of a Jupyter notebook as one document."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from memlint.source import magics
from memlint.source.document import Document, Segment, SourceError, with_plain_line_ends
from memlint.source.limits import refuse_size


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
    python, scripts = [], list[tuple[str, list[tuple[int, str]]]]()
    for number, source in sources:
        script = magics.written_script(source)
        python.append(magics.blank(source) if script else magics.without_magics(source))
        if script is not None:
            earlier = [parts for name, parts in scripts if name == script] if magics.appends(source) else []
            if earlier:
                earlier[-1].append((number, source))
            else:
                scripts.append((script, [(number, source)]))
    written = tuple(
        (name, _joined(parts, [magics.without_magics(source) for _, source in parts])) for name, parts in scripts
    )
    return replace(_joined(sources, python), written_scripts=written)


def _joined(sources: list[tuple[int, str]], python: list[str]) -> Document:
    segments, start = [], 0
    for number, source in sources:
        segments.append(Segment(number, start, start + len(source)))
        start += len(source)
    return Document("".join(python), "".join(source for _, source in sources), tuple(segments))


def _is_python(metadata: object) -> bool:
    for section, key in (("kernelspec", "language"), ("language_info", "name")):
        entry = metadata.get(section) if isinstance(metadata, dict) else None
        if isinstance(entry, dict) and isinstance(entry.get(key), str) and entry[key]:
            return "python" in entry[key].lower()
    return True
