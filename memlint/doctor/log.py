"""Streams a log of any size, and yields the stretches that may hold an out-of-memory error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO

_CHUNK = 2**20
_OVERLAP = 2**16
_SIGNS = (
    b"outofmem",
    b"out_of_mem",
    b"resourceexhausted",
    b"oomwhen",
    b"alloc_failed",
    b"validcudnn",
    b"dsttensor",
    b"arrayexceeds",
    b"allocatemem",
    b"triedtoalloc",
    b"memoryerror",
    b"oom-kill",
    b"oom_kill",
    b"signal:killed",
)
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[)\[[0-9;?]{0,30}[A-Za-z]")
_PREFIX = re.compile(
    r"""^(?:[ \t│|>]*(?:
        \[(?:rank|default|node|worker)[ -]?\d+\]:?|\[\d+,\d+\]<std\w+>:|\(\w+[ ]pid=\d+[^)\n]{0,40}\)|\d{1,5}:[ ]
        |\[?\d{4}-\d\d-\d\d[T ][\d:.,]{8,20}Z?\]?|[\w.-]{1,40}[ ]{1,8}\|[ ]
    )){1,3}|[│]""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)


def suspects(stream: BinaryIO) -> Iterator[str]:
    """Without colours, and without the prefixes that launchers put on each line."""
    before, chunk = b"", stream.read(_CHUNK)
    while chunk:
        following = stream.read(_CHUNK)
        # A terminal may have wrapped the message anywhere, and UTF-16 puts NULs in it.
        squeezed = (chunk + following[:64]).translate(None, b" \t\r\n\0").lower()
        if any(sign in squeezed for sign in _SIGNS):
            text = (before[-_OVERLAP:] + chunk + following[:_OVERLAP]).replace(b"\0", b"").decode(errors="replace")
            yield _PREFIX.sub("", _COLOUR.sub("", text).replace("\r", "\n"))
        before, chunk = chunk, following


def traceback_files(text: str) -> list[str]:
    """Innermost first, leaving libraries out."""
    named = re.findall(r'File "([^"\n]{1,500}\.py)", line \d|(?<!\S)(\S{1,500}\.py):\d+,? in ', text)
    paths = dict.fromkeys(quoted or bare for quoted, bare in reversed(named))
    return [each for each in paths if not re.search(r"-packages|[/\\]lib[/\\]python\d", each)]
