"""Streams a log of any size, and finds the error that ended the job."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO

from memlint.doctor.messages import AFTERMATH, SIGNS, Failure, failures_in

_CHUNK = 2**20
_OVERLAP = 2**16
_LINES_OF_A_MESSAGE = 2
_MOST_FAILURES = 200
"""Of one stretch, from its end."""
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[)\[[0-9;?]{0,30}[A-Za-z]")
_PREFIX = re.compile(
    r"""^(?:[ \t│|>]*(?:
        \[(?:rank|default|node|worker)[ -]?\d+\]:?|\[\d+,\d+\]<std\w+>:|\(\w+[ ]pid=\d+[^)\n]{0,40}\)|\d{1,5}:[ ]
        |\[?\d{4}-\d\d-\d\d[T ][\d:.,]{8,20}Z?\]?|[\w.-]{1,40}[ ]{1,8}\|[ ]
        |(?:ERROR|WARNING|INFO)[ ]\d\d-\d\d[ ][\d:]{8}[ ]\[?[\w./]{1,80}:\d+\]
    )){1,3}|[│]""",
    re.VERBOSE | re.IGNORECASE,
)
_RANK = re.compile(r"\[(?:rank|default)[ -]?(\d{1,6})\]|^\[\d+,(\d{1,6})\]<std", re.IGNORECASE)
_TRACEBACK = re.compile(r"Traceback \(most recent")
PROGRESS = re.compile(
    r"\b(?:epoch|step|iter|iteration|batch)\b[ :=\[#]{0,4}\d|\d/\d+ \[\d|\bloss\b[ :=']{1,4}\d", re.IGNORECASE
)
_CODE = re.compile(r"\s{2}|-+>")


@dataclass(frozen=True)
class Incident:
    failure: Failure
    rank: int | None
    before: list[str]
    """The log up to its traceback."""
    traceback: str
    is_survived: bool
    """The job went on after it."""


def last_incident(stream: BinaryIO) -> Incident | None:
    """What follows an error, such as a launcher's report, does not take its place unless the job went on between."""
    found: Incident | None = None
    for text in _suspects(stream):
        later = _Stretch(text).last_incident()
        if later is not None and (found is None or found.is_survived or later.failure.weight >= found.failure.weight):
            found = later
    return found


def _suspects(stream: BinaryIO) -> Iterator[str]:
    before, chunk = b"", stream.read(_CHUNK)
    while chunk:
        following = stream.read(_CHUNK)
        # A terminal may have wrapped the message anywhere, and UTF-16 puts NULs in it.
        squeezed = (chunk + following[:128]).translate(None, b" \t\r\n\0").lower()
        if any(sign in squeezed for sign in SIGNS):
            text = (before[-_OVERLAP:] + chunk + following[:_OVERLAP]).replace(b"\0", b"").decode(errors="replace")
            yield _COLOUR.sub("", text)
        before, chunk = chunk, following


class _Stretch:
    def __init__(self, text: str) -> None:
        self._raw = text.splitlines()
        self._lines = [_PREFIX.sub("", each) for each in self._raw]
        squeezed = ["".join(each.lower().replace("**", "").split()) for each in self._lines]
        squeezed = ["killedbysignal9" if each == "killed" else each for each in squeezed]  # as the shell says it
        starts = [0, *accumulate(map(len, squeezed))]
        found = failures_in("".join(squeezed), _MOST_FAILURES)
        self._failures = [(bisect_right(starts, offset) - 1, failure) for offset, failure in found]
        is_progress = (bool(PROGRESS.search(each)) and not _CODE.match(each) for each in self._lines)
        self._progress = [0, *accumulate(is_progress)] if found else []

    def last_incident(self) -> Incident | None:
        chosen: Incident | None = None
        # One error can match several times, also in the lines of its own traceback.
        errors = [line for line, failure in self._failures if failure.weight > AFTERMATH]
        for line, failure in self._failures:
            if any(abs(at - line) <= 1 and each.weight > failure.weight for at, each in self._failures):
                continue
            previous = max((each for each in errors if each < line - _LINES_OF_A_MESSAGE), default=-1)
            end = min((each for each in errors if each > line), default=len(self._lines))
            incident = self._incident(line, failure, previous, end)
            if chosen is None or _takes_the_place_of(incident, chosen):
                chosen = incident
        return chosen

    def _incident(self, line: int, failure: Failure, previous: int, end: int) -> Incident:
        start = next((each for each in range(line, previous, -1) if _TRACEBACK.search(self._lines[each])), None)
        rank = _RANK.search(self._raw[line])
        # A progress bar that is closed by the error prints once more.
        is_raised = start is not None or "error:" in self._lines[line][:80].lower()
        is_survived = self._progress[end] - self._progress[min(end, line + 1)] >= (3 if is_raised else 1)
        first = max(previous + 1, line - 200) if start is None else start
        return Incident(
            failure,
            int(rank[1] or rank[2]) if rank else None,
            self._lines[max(0, line - 500) : line if start is None else start],
            "\n".join(self._lines[first : line + 1]),
            is_survived,
        )


def _takes_the_place_of(later: Incident, earlier: Incident) -> bool:
    if earlier.is_survived:
        return later.failure.weight > 0 or earlier.failure.weight == 0
    if later.failure.weight != earlier.failure.weight:
        return later.failure.weight > earlier.failure.weight
    # The first rank to fail brings the others down, and a launcher repeats its message without the traceback.
    is_repeat = later.failure == earlier.failure and len(later.traceback) <= len(earlier.traceback)
    return earlier.rank in (None, later.rank) and not is_repeat


def traceback_files(text: str) -> list[str]:
    """Innermost first, leaving libraries out."""
    named = re.findall(r'File "([^"\n]{1,500}\.py)", line \d|(?<!\S)(\S{1,500}\.py):\d+,? in ', text)
    paths = dict.fromkeys(quoted or bare for quoted, bare in reversed(named))
    return [each for each in paths if not is_library(each)]


def quoted_code(text: str) -> dict[str, set[str]]:
    """The lines that a traceback shows of each file."""
    found: dict[str, set[str]] = {}
    for path, code in re.findall(r'File "([^"\n]{1,500}\.py)", line \d+, in \S+\r?\n {4}(?! *File ")(.+)', text):
        found.setdefault(path, set()).add(code.strip())
    return found


def is_library(path: str) -> bool:
    return bool(re.search(r"-packages|[/\\]lib[/\\]python\d|^<frozen", path))
