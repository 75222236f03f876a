"""The project's files that a script imports, directly or not."""

from __future__ import annotations

from pathlib import Path

from memlint.analysis.project import Project
from memlint.analysis.workspace import Workspace
from memlint.engine import deep_stack
from memlint.engine.discovery import absolute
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
        module = workspace.module(path)
    except SourceError:
        return []
    project = Project(workspace, module)
    places: list[Path] = []
    for scope in module.scopes:
        for dotted in (*scope.imports.values(), *(each.rstrip(".") or each for each in scope.star_imports)):
            place, names = project.locate(path, dotted) or (None, [])
            while place is not None:
                places.append(place)
                place, names = project.child(place, names[0]) if names and place.suffix != ".py" else None, names[1:]
    return list(dict.fromkeys(filter(None, map(project.file_of, places))))
