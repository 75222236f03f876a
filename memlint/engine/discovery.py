"""Finds the files to check."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from memlint.analysis.workspace import Workspace, is_environment
from memlint.engine.config import Configuration
from memlint.engine.globs import Globs

SUFFIXES = (".py", ".ipynb")


def absolute(path: Path) -> Path:
    """Links are not resolved: a file is known by the name under which the user sees it."""
    return Path(os.path.abspath(path))


class Discovery:
    def __init__(self, configuration: Configuration, workspace: Workspace) -> None:
        self._configuration = configuration
        self._workspace = workspace
        self.unreadable_folders: list[Path] = []

    def files(self, named: Iterable[Path]) -> list[Path]:
        """Raises `FileNotFoundError`."""
        found: list[Path] = []
        for each in named:
            path = absolute(each)
            if not os.path.lexists(path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(each))
            is_folder = os.path.isdir(path)
            if not self.is_forced_out(path, is_folder=is_folder):
                found += self._walk(path) if is_folder else [path]
        return sorted(set(found))

    def is_forced_out(self, path: Path, *, is_folder: bool = False) -> bool:
        settings = self._configuration.for_folder(path.parent)
        return settings.force_exclude and any(each.verdict(path, is_folder=is_folder) for each in settings.exclusions)

    def _walk(self, top: Path) -> Iterator[Path]:
        pending = [(top, self._ignore_files_above(top))]
        while pending:
            folder, ignore_files = pending.pop()
            names = self._workspace.entries(folder)
            if not names and not os.access(folder, os.R_OK):
                self.unreadable_folders.append(folder)
            if folder != top and is_environment(names):
                continue
            ignore_files = [*_ignore_file(folder), *ignore_files] if ".gitignore" in names else ignore_files
            exclusions = self._configuration.for_folder(folder).exclusions
            for name in names:
                path, is_folder = folder / name, name.endswith("/")
                if not (is_folder or name.endswith(SUFFIXES)) or name in (".ipynb_checkpoints/", ".git/"):
                    continue
                verdicts = (each.match_below(top, path, is_folder=is_folder) for each in ignore_files)
                is_ignored = next((each for each in verdicts if each is not None), False)
                if is_ignored or any(each.match_below(top, path, is_folder=is_folder) for each in exclusions):
                    continue
                if not is_folder:
                    yield path
                elif not path.is_symlink():
                    pending.append((path, ignore_files))

    def _ignore_files_above(self, top: Path) -> list[Globs]:
        """Those of the enclosing repository, nearest first."""
        found: list[Globs] = []
        for folder in (top, *top.parents):
            found += _ignore_file(folder) if folder != top else []
            if os.path.exists(folder / ".git"):
                return found
        return []


def _ignore_file(folder: Path) -> list[Globs]:
    path = folder / ".gitignore"
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    except OSError:
        return []
    return [Globs([each for each in lines if _is_valid(each, folder)], folder)] if lines else []


def _is_valid(pattern: str, folder: Path) -> bool:
    """Git passes over a line that it cannot read."""
    try:
        if "\\" in pattern or "[" in pattern or pattern.strip() == "!":
            Globs([pattern], folder)
    except (ValueError, re.error):
        return False
    return True
