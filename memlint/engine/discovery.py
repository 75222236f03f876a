"""Finds the files to check."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from memlint.analysis.workspace import Workspace, is_environment
from memlint.engine.config import Configuration, Settings
from memlint.engine.git import GitIndex, repository_of
from memlint.engine.globs import Globs
from memlint.source.loading import is_source_name

_COPIES_OF_SOURCE = re.compile(r"build/(lib|bdist|temp)(\..+)?|wandb/(offline-|dry)?run-.+")


def absolute(path: Path) -> Path:
    """Links are not resolved: a file is known by the name under which the user sees it."""
    return Path(os.path.abspath(path))


class Discovery:
    def __init__(self, configuration: Configuration, workspace: Workspace) -> None:
        self._configuration = configuration
        self._workspace = workspace
        self.unreadable_folders: list[Path] = []
        self.searched_folders: list[Path] = []
        self.git = GitIndex()

    def files(self, named: Iterable[Path]) -> list[Path]:
        """Raises `FileNotFoundError`."""
        found: list[Path] = []
        for each in named:
            path = absolute(each)
            if not os.path.lexists(path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(each))
            is_folder = os.path.isdir(path)
            if not self.is_forced_out(path, is_folder=is_folder):
                self.searched_folders += [path] * is_folder
                found += self._walk(path) if is_folder else [path]
        return sorted(set(found))

    def is_forced_out(self, path: Path, *, is_folder: bool = False) -> bool:
        settings = self._configuration.for_folder(path.parent)
        if not settings.force_exclude:
            return False
        root = self._workspace.project_root(path)
        folders = [each for each in [*[path] * is_folder, *path.parents] if root in each.parents]
        is_excluded = any(each.verdict(path, is_folder=is_folder) for each in settings.exclusions)
        is_output = any(self._is_output(each, settings) for each in folders)
        is_copy = any(_is_tools_copy(each, settings) for each in folders)
        return is_excluded or (is_output and (is_copy or not self.git.tracks(path)))

    def _walk(self, top: Path) -> Iterator[Path]:
        pending = [(top, self._ignore_files_above(top), False)]
        while pending:
            folder, ignore_files, is_folder_ignored = pending.pop()
            names = self._workspace.entries(folder)
            if not names and not os.access(folder, os.R_OK):
                self.unreadable_folders.append(folder)
            if folder != top and is_environment(names):
                continue
            if ".git" in names or ".git/" in names:  # a repository is not bound by the one around it
                ignore_files, is_folder_ignored = [], False
            ignore_files = [*_ignore_file(folder), *ignore_files] if ".gitignore" in names else ignore_files
            settings = self._configuration.for_folder(folder)
            for name in names:
                path, is_folder = folder / name, name.endswith("/")
                if not (is_folder or is_source_name(name)) or name in (".ipynb_checkpoints/", ".git/"):
                    continue
                if any(each.match_below(top, path, is_folder=is_folder) for each in settings.exclusions):
                    continue
                verdicts = (each.match_below(top, path, is_folder=is_folder) for each in ignore_files)
                is_ignored = is_folder_ignored or next((each for each in verdicts if each is not None), False)
                if is_folder and self._is_output(path, settings):
                    is_ignored = True
                if is_ignored and (_is_tools_copy(path, settings) or not self.git.tracks(path)):
                    continue
                if not is_folder:
                    yield path
                elif not path.is_symlink():
                    pending.append((path, ignore_files, is_ignored))

    def _is_output(self, folder: Path, settings: Settings) -> bool:
        """What a tool left in `build/` is a copy, and lies deeper than the files of a subpackage of that name."""
        if folder.name not in settings.output_folders:
            return False
        entries = self._workspace.entries
        scripts = [each for each in entries(folder) if is_source_name(each)]
        if "__init__.py" in entries(folder):
            return False
        has_package = any("__init__.py" in entries(folder / each) for each in entries(folder) if each.endswith("/"))
        return not ("__init__.py" in entries(folder.parent) and (scripts or has_package))

    def _ignore_files_above(self, top: Path) -> list[Globs]:
        """Those of the enclosing repository, nearest first."""
        repository = repository_of(top)
        above = [each for each in top.parents if repository is not None and each.is_relative_to(repository)]
        return [globs for folder in above for globs in _ignore_file(folder)]


def _is_tools_copy(folder: Path, settings: Settings) -> bool:
    """Such folders are often committed by mistake."""
    return bool(settings.output_folders and _COPIES_OF_SOURCE.fullmatch(f"{folder.parent.name}/{folder.name}"))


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
        Globs([pattern], folder)
    except (ValueError, re.error):
        return False
    return True
