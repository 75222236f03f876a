"""Places as a code host knows them: paths from the repository's root, and lines of files."""

from __future__ import annotations

import os
from pathlib import Path

from memlint.analysis.workspace import Workspace
from memlint.engine.discovery import absolute
from memlint.engine.git import repository_of
from memlint.engine.notebook_edits import saved_lines
from memlint.findings import FileError, Finding, Gap, Related
from memlint.report.view import View
from memlint.source.document import SourceError
from memlint.source.loading import read_source, text_of

Located = Finding | FileError | Gap | Related


class Repository:
    def __init__(self, view: View) -> None:
        self.root = _root_of([_physical(each) for each in view.paths])
        self._notebooks: dict[str, dict[int, list[int]]] = {}

    def path(self, item: Located) -> str:
        try:
            return Path(os.path.relpath(_physical(item.path), self.root)).as_posix()
        except ValueError:  # another drive
            return item.path

    def line(self, item: Located) -> int:
        """In a notebook, the line of its JSON text that holds the cell's line."""
        if item.cell is None:
            return item.line
        if item.path not in self._notebooks:
            self._notebooks[item.path] = _saved_lines(Path(item.path))
        return (self._notebooks[item.path].get(item.cell, [])[: item.line] or [1])[-1]


def in_cell(item: Located) -> str:
    """The start of a message, for what a line of the file does not show."""
    return "" if item.cell is None else f"Cell {item.cell}, line {item.line}: "


def _physical(path: str) -> Path:
    """A repository holds a link to a file, but no files below a link to a folder."""
    return absolute(Path(path)).parent.resolve() / Path(path).name


def _root_of(files: list[Path]) -> Path:
    """The working folder's repository, unless the files lie in another. Without git, the project stands in."""
    here = Path.cwd()
    repositories = filter(None, (repository_of(here), *(repository_of(each.parent) for each in files[:1])))
    candidates = (*repositories, Workspace().project_root(here / "-"))
    return next((root for root in candidates if all(each.is_relative_to(root) for each in files)), candidates[0])


def _saved_lines(notebook: Path) -> dict[int, list[int]]:
    try:
        return saved_lines(text_of(notebook, read_source(notebook)))
    except (SourceError, ValueError, LookupError):  # it came from standard input, or is broken
        return {}
