"""What `--diff` prints: a patch for a script, and one for each changed cell of a notebook."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from memlint.engine.fixing import Draft
from memlint.engine.session import relative
from memlint.source.loading import is_notebook
from memlint.source.notebook import code_cells, load_notebook

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def render(draft: Draft) -> bytes:
    """In the file's own encoding, so that `patch -p0` applies it."""
    name = relative(draft.path)
    if not is_notebook(draft.path):
        return b"".join(_unified(name, draft.saved, draft.encoded(draft.after)))
    old, new = _cells(draft.before), _cells(draft.after)
    return b"".join(line for number in old for line in _unified(f"{name}:cell {number}", old[number], new[number]))


def _cells(text: str) -> dict[int, bytes]:
    return {
        number: f"{source}\n".encode(errors="replace") for number, source in code_cells(load_notebook(text)).items()
    }


def _unified(name: str, old: bytes, new: bytes) -> Iterator[bytes]:
    label = _quoted(name.encode(errors="surrogateescape"))
    for line in difflib.diff_bytes(difflib.unified_diff, _LINE.findall(old), _LINE.findall(new), label, label):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    """A name with control characters is written as a C string, which `patch` and git read."""
    escaped = re.sub(rb'[\x00-\x1f\x7f"\\]', lambda each: b"\\%03o" % ord(each[0]), name)
    return name if escaped == name else b'"' + escaped + b'"'
