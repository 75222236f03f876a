"""Which files of a project hold a word."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from memlint.analysis.index.records import WORD

_SCANS_WORTH_A_TABLE = 60
"""Checking one file asks for a few words. Checking a project asks for more with each file."""


class Concordance:
    def __init__(self, paths: Sequence[Path], text_of: Callable[[Path], str]) -> None:
        self._order = {path: position for position, path in enumerate(paths)}
        self._read = text_of
        self._texts: dict[Path, str] = {}
        self._known: dict[str, list[Path]] = {}
        self._is_complete = False
        self._changed: set[Path] = set()

    def files_with(self, word: str) -> list[Path]:
        if word not in self._known and not self._is_complete:
            if len(self._known) < _SCANS_WORTH_A_TABLE:
                self._known[word] = [each for each in self._order if self._holds(each, word)]
            else:
                self._tabulate()
        found = self._known.get(word, [])
        if not self._changed:
            return found
        fresh = {each for each in self._changed if self._holds(each, word)}
        return sorted(fresh.union(set(found) - self._changed), key=self._order.__getitem__)

    def note_change(self, path: Path) -> None:
        self._texts.pop(path, None)
        if path in self._order:
            self._changed.add(path)
        if len(self._changed) > _SCANS_WORTH_A_TABLE:  # fixes have been applied all over the project
            self._known, self._is_complete, self._changed = {}, False, set()

    def _text_of(self, path: Path) -> str:
        if (text := self._texts.get(path)) is None:
            text = self._texts[path] = self._read(path)
        return text

    def _holds(self, path: Path, word: str) -> bool:
        text = self._text_of(path)
        return word in text and any(
            not WORD.match(text, each.start() - 1, each.start()) or not each.start()
            for each in re.finditer(rf"{re.escape(word)}(?!\w)", text)
        )

    def _tabulate(self) -> None:
        self._known, self._is_complete, self._changed = {}, True, set()
        for path in self._order:
            for word in set(WORD.findall(self._text_of(path))):
                self._known.setdefault(word, []).append(path)
