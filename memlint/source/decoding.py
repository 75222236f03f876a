"""Bytes to text, as Python itself decodes a source file."""

from __future__ import annotations

import codecs
import re
import stat
from pathlib import Path

from memlint.source.document import SourceError
from memlint.source.limits import MAX_NOTEBOOK_BYTES, MAX_SOURCE_BYTES, refuse_size

_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_BACKPORT_CODECS = ("future_fstrings", "future_annotations", "future_typing")
"""Packages that give old interpreters new syntax. The text is UTF-8."""
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def read_bytes(path: Path, *, any_size: bool = False) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a named pipe would block for ever
            raise SourceError("io", "cannot be read: not a regular file")
        if not any_size:
            refuse_size(status.st_size, MAX_NOTEBOOK_BYTES if path.suffix == ".ipynb" else MAX_SOURCE_BYTES)
        return path.read_bytes()
    except OSError as error:
        raise SourceError("io", f"cannot be read: {error.strerror or error}") from error


def encoding_of(data: bytes) -> str:
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    declared = _CODING_LINE.match(data)
    if declared is None:
        return "utf-8"
    # Emacs adds the kind of line end, and Python accepts that.
    name = re.sub(r"-(unix|dos|mac)$", "", declared[1].decode("ascii"))
    return "utf-8" if name.replace("-", "_") in _BACKPORT_CODECS else name


def decode(data: bytes, encoding: str | None = None) -> str:
    if wide := _wide_encoding(data):
        raise SourceError("encoding", f"the file is saved as {wide}, which Python cannot read; save it as UTF-8")
    encoding = encoding or encoding_of(data)
    try:
        return data.decode(encoding)
    except LookupError as error:
        raise SourceError("encoding", f"the coding line names an unknown encoding, `{encoding}`") from error
    except UnicodeDecodeError as error:
        before = re.split(rb"\r\n|\r|\n", error.object[: error.start])
        message = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}; save the file as UTF-8"
        raise SourceError("encoding", message, len(before), len(before[-1]) + 1) from error
    except ValueError as error:  # codecs such as `undefined` and `idna`
        raise SourceError("encoding", f"the file cannot be decoded as `{encoding}`") from error


def _wide_encoding(data: bytes) -> str | None:
    for mark, name in _WIDE_MARKS.items():
        if data.startswith(mark):
            return name
    zeros = sorted(data[parity:40:2].count(0) for parity in (0, 1))
    return "UTF-16" if zeros[0] == 0 and zeros[1] >= max(2, min(len(data), 40) // 2 - 2) else None
