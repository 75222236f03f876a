"""The project's files that a script imports, directly or not."""

from __future__ import annotations

from pathlib import Path

from memlint.analysis.project import Project
from memlint.analysis.workspace import Workspace
from memlint.engine.discovery import absolute
from memlint.source import deep_stack
from memlint.source.document import SourceError

_MOST_FILES = 300


def files_reached_from(workspace: Workspace, target: str, *, is_module: bool) -> list[Path]:
    base = absolute(Path(*target.split(".")) if is_module else Path(target))
    entries = [base.with_suffix(".py"), base / "__main__.py"] if is_module else [base]
    found = [each for each in entries if each.is_file()][:1]
    for path in found:
        if len(found) < _MOST_FILES:
            found += [each for each in deep_stack.run(lambda: _imported_by(workspace, path)) if each not in found]  # noqa: B023
    return found


def _imported_by(workspace: Workspace, path: Path) -> list[Path]:
    try:
        return Project(workspace, workspace.module(path)).imported_files()
    except SourceError:
        return []
