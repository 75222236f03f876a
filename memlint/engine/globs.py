"""Patterns in the syntax of `.gitignore`, relative to a folder."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Globs:
    def __init__(self, patterns: Iterable[str], folder: Path) -> None:
        """Raises `ValueError` or `re.error` for a pattern that cannot be read."""
        self.folder = folder
        self._lines = [self._anchored(each) for each in patterns]
        if any("\\" in each or "[" in each or each.strip() == "!" for each in self._lines):
            self.verdict(folder / "any", is_folder=False)

    @cached_property
    def _spec(self) -> GitIgnoreSpec | None:
        from pathspec import GitIgnoreSpec  # a check of named files seldom needs it

        return GitIgnoreSpec.from_lines(self._lines) if self._lines else None

    def cover(self, path: Path) -> bool:
        """A pattern matches the file, or a folder between ours and it."""
        return bool(self.verdict(path, is_folder=False))

    def verdict(self, path: Path, *, is_folder: bool) -> bool | None:
        """False where a `!` pattern has the last word, and None where no pattern matches."""
        if not self._lines or self._spec is None:
            return None
        relative = path.relative_to(self.folder).as_posix() if path.is_relative_to(self.folder) else path.name
        return self._spec.check_file(relative + "/" * is_folder).include

    def match_below(self, top: Path, path: Path, *, is_folder: bool) -> bool | None:
        """As `verdict`, where what matches `top` or a folder above it does not count."""
        if self._spec is None or not top.is_relative_to(self.folder) or top == self.folder:
            return self.verdict(path, is_folder=is_folder)
        above = top.relative_to(self.folder).as_posix() + "/"
        if not self._spec.match_file(above):
            return self.verdict(path, is_folder=is_folder)
        remaining = type(self._spec)([each for each in self._spec.patterns if not each.match_file(above)])
        return remaining.check_file(path.relative_to(self.folder).as_posix() + "/" * is_folder).include

    def _anchored(self, pattern: str) -> str:
        own = self.folder.as_posix() + "/"
        if pattern.startswith(own) and own != "//":
            return pattern[len(own) - 1 :]
        return pattern[1:] if pattern.startswith("./") else pattern
