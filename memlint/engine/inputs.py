"""Digests of what a file's findings depend on, which tell whether they still hold."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from memlint.analysis.index.records import FileRecord
from memlint.analysis.project import Consulted
from memlint.analysis.workspace import Workspace
from memlint.source.document import SourceError

_SHORTCUT = "untouched:"
"""While no file of the project has changed, no word needs to be searched for again."""


class Inputs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, str] = {}

    def of(self, path: Path, consulted: Consulted) -> dict[str, str]:
        keys = [f"file:{each}" for each in {path, *consulted.files}] + [f"folder:{each}" for each in consulted.folders]
        root = self._workspace.project_root(path)
        keys += [f"root:{path}", *[f"project:{root}"] * consulted.is_whole_project]
        if not consulted.is_whole_project:
            keys += [f"record:{each}" for each in consulted.records - consulted.files]
            keys += [f"word:{each}:{root}" for each in consulted.words]
            keys += [f"name:{each}:{root}" for each in consulted.names]
            keys += [f"{_SHORTCUT}{root}"] * bool(consulted.words)
        return {key: self._digest(key) for key in sorted(keys)}

    def are_current(self, inputs: Mapping[str, str]) -> bool:
        if any(self._digest(key) != each for key, each in inputs.items() if key.startswith("file:")):
            return False  # the usual case, and it needs no look at the rest of the project
        is_untouched = any(key.startswith(_SHORTCUT) and self._digest(key) == each for key, each in inputs.items())
        passed_over = (_SHORTCUT, "word:", "name:", "record:") if is_untouched else _SHORTCUT
        return bool(inputs) and all(
            key.startswith(passed_over) or self._digest(key) == each for key, each in inputs.items()
        )

    def forget(self) -> None:
        self._known.clear()

    def _digest(self, key: str) -> str:
        if key not in self._known:
            kind, _, name = key.partition(":")
            word, _, name = name.partition(":") if kind in ("word", "name") else ("", "", name)
            self._known[key] = self._compute(kind, Path(name), word)
        return self._known[key]

    def _compute(self, kind: str, path: Path, word: str) -> str:
        workspace = self._workspace
        if kind == "file":
            return workspace.digest(path)
        if kind == "root":
            return f"{workspace.project_root(path)}:{workspace.import_root(path)}"
        if kind == "folder":
            return _hashed(
                sorted(
                    name
                    for name in workspace.entries(path)
                    if name.endswith((".py", "/")) and name[0] != "." and name != "__pycache__/"
                )
            )
        if kind == "record":
            return self._record(path).digest
        if kind == "word":
            return _hashed(map(str, workspace.files_with(path, word)))
        if kind == "name":
            defined = ((each, self._record(each).defining(word)) for each in workspace.files_with(path, word))
            return _hashed(f"{each}:{scope.to_json()}" for each, scopes in defined for scope in scopes)
        return _hashed(f"{each}:{workspace.digest(each)}" for each in workspace.listing(path).files)

    def _record(self, path: Path) -> FileRecord:
        try:
            return self._workspace.record(path)
        except SourceError:
            return FileRecord([], set(), is_readable=False)


def _hashed(parts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(parts).encode(errors="replace"), digest_size=16).hexdigest()
