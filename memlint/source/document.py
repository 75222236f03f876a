"""The Python text of a file or notebook, and positions in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

LINE_BREAK = re.compile(r"\r\n|\r|\n")


class SourceError(Exception):
    """Why a file, or one cell of it, cannot be checked."""

    def __init__(self, kind: str, message: str, line: int = 1, column: int = 1, cell: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.message, self.line, self.column, self.cell = kind, message, line, column, cell


class Position(NamedTuple):
    cell: int | None
    line: int
    column: int


@dataclass(frozen=True)
class Segment:
    """A stretch of text that is parsed on its own: a whole file, or one cell."""

    cell: int | None
    start: int
    end: int


@dataclass(frozen=True)
class Document:
    text: str
    """What is parsed. Lines end in `\\n`, and notebook magics are blanked out, so lines and columns are the user's."""
    shown: str
    """The same, with the magics."""
    segments: tuple[Segment, ...]
    written_scripts: tuple[tuple[str, Document], ...] = ()
    """The files that a notebook's `%%writefile` cells hold, by name. They are no part of its own code."""

    @classmethod
    def of_script(cls, text: str) -> Document:
        text = with_plain_line_ends(text.removeprefix("\ufeff"))
        return cls(text, text, (Segment(None, 0, len(text)),))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def _matches(self) -> dict[str, list[str]]:
        return {}

    def matches(self, pattern: str) -> list[str]:
        """In the text with its magics. The answer is kept, as each file of a project may ask."""
        if pattern not in self._matches:
            self._matches[pattern] = re.findall(pattern, self.shown)
        return self._matches[pattern]

    def segment_at(self, offset: int) -> Segment:
        return self.segments[bisect_right(self.segments, offset, key=attrgetter("start")) - 1]

    def position(self, offset: int) -> Position:
        segment = self.segment_at(offset)
        line = bisect_right(self._line_starts, offset)
        first_line = bisect_right(self._line_starts, segment.start)
        return Position(segment.cell, line - first_line + 1, offset - self._line_starts[line - 1] + 1)

    def offset(self, cell: int | None, line: int, column: int) -> int:
        start = next(each.start for each in self.segments if each.cell == cell)
        return self._line_starts[bisect_right(self._line_starts, start) + line - 2] + column - 1

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        return self.text.index("\n", offset) if offset < len(self.text) else offset

    def lines(self, cell: int | None) -> list[str]:
        segment = next((each for each in self.segments if each.cell == cell), None)
        return self.shown[segment.start : segment.end].split("\n") if segment else []


def with_plain_line_ends(text: str) -> str:
    if "\r" in text:
        text = LINE_BREAK.sub("\n", text)
    return text if text.endswith("\n") else text + "\n"
