"""A file's content to a document, whichever kind of file it is."""

from __future__ import annotations

import codecs
from pathlib import Path, PurePath

from memlint.source.decoding import decode_script, decode_utf8, encode_script, read_bytes
from memlint.source.document import Document
from memlint.source.limits import MAX_NOTEBOOK_BYTES, MAX_SOURCE_BYTES, refuse_size
from memlint.source.notebook import code_cells, document_of_cells, load_notebook


def is_source_name(name: str) -> bool:
    return name.lower().endswith((".py", ".ipynb"))


def is_notebook(path: PurePath) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_source(path: Path) -> bytes:
    return read_bytes(path, MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_SOURCE_BYTES)


def text_of(path: PurePath, data: bytes) -> str:
    return decode_utf8(data) if is_notebook(path) else decode_script(data)


def bytes_of(path: PurePath, text: str, like: bytes) -> bytes:
    """Encoded as `like` is."""
    if is_notebook(path):
        return text.encode("utf-8-sig" if like.startswith(codecs.BOM_UTF8) else "utf-8")
    return encode_script(text, like)


def document_of(path: PurePath, text: str) -> Document:
    if is_notebook(path):
        return document_of_cells(code_cells(load_notebook(text)).items())
    refuse_size(len(text))
    return Document.of_script(text)
