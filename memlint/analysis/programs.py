"""Runs the scripts that lead to the checked file, where only a whole program shows how long something lives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from memlint.analysis.context import Frame
from memlint.analysis.index.records import FileRecord
from memlint.analysis.interpreter import roots
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.project import Project
from memlint.analysis.unit_tests import TEST_FILE

_MOST_SCRIPTS, _MOST_IMPORTERS = 2, 12
_MORE_FUEL = 600
"""Statements in other files. Most of such a run lies there."""


def run_scripts_that_lead_to(m: Machine, frames: Iterable[Frame]) -> None:
    home = m.project.home
    wanted = [each.function for each in frames if each.function is not None and each.module is home]
    m.homes_of_wanted.update(dict.fromkeys(wanted, home))
    for path in islice(_scripts(m.project), _MOST_SCRIPTS) if wanted else ():
        if (module := m.project.module(path)) is not None:
            roots.run_module(m, module, _MORE_FUEL)


def _scripts(project: Project) -> Iterator[Path]:
    """Those that import the file, directly or through others, the nearest first."""
    found = [project.home.path]
    for imported in found:
        for path in _importers(project, imported):
            if len(found) > _MOST_IMPORTERS:
                return
            if path not in found and not TEST_FILE.fullmatch(path.stem):
                found.append(path)
                if _is_script(project.index.record(path)):
                    yield path


def _importers(project: Project, path: Path) -> Iterator[Path]:
    name = path.parent.name if path.stem == "__init__" else path.stem
    return project.index.files(name, lambda record: any(name in each.split(".") for each in record.imports))


def _is_script(record: FileRecord) -> bool:
    """It has a guard for `__main__`, or its top level runs what it defines or imports."""
    body = record.scopes[0]
    own = {each.name for each in record.scopes} | {each.rpartition(".")[2] for each in record.imports}
    return "__name__" in body.names or not own.isdisjoint(body.calls - {""})
