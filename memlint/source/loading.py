"""A file's content to a document, whichever kind of file it is."""

from __future__ import annotations

from pathlib import PurePath

from memlint.source.decoding import decode
from memlint.source.document import Document
from memlint.source.limits import refuse_size
from memlint.source.notebook import code_cells, document_of_cells, load_notebook


def is_notebook(path: PurePath) -> bool:
    return path.suffix == ".ipynb"


def text_of(path: PurePath, data: bytes) -> str:
    return decode(data, "utf-8-sig" if is_notebook(path) else None)


def document_of(path: PurePath, text: str) -> Document:
    if is_notebook(path):
        return document_of_cells(code_cells(load_notebook(text)).items())
    refuse_size(len(text))
    return Document.of_script(text)
