"""Digests of what a file's findings depend on, which tell whether they still hold."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from memlint.analysis.project import Consulted
from memlint.analysis.workspace import Workspace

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
        if consulted.words and not consulted.is_whole_project:
            keys += [f"{_SHORTCUT}{root}", *(f"word:{word}:{root}" for word in consulted.words)]
        return {key: self._digest(key) for key in sorted(keys)}

    def are_current(self, inputs: Mapping[str, str]) -> bool:
        if any(self._digest(key) != each for key, each in inputs.items() if key.startswith("file:")):
            return False  # the usual case, and it needs no look at the rest of the project
        is_untouched = any(key.startswith(_SHORTCUT) and self._digest(key) == each for key, each in inputs.items())
        passed_over = (_SHORTCUT, "word:") if is_untouched else _SHORTCUT
        return bool(inputs) and all(
            key.startswith(passed_over) or self._digest(key) == each for key, each in inputs.items()
        )

    def forget(self) -> None:
        self._known.clear()

    def _digest(self, key: str) -> str:
        if key not in self._known:
            kind, _, name = key.partition(":")
            word, _, name = name.partition(":") if kind == "word" else ("", "", name)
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
        files = workspace.files_with(path, word) if word else workspace.listing(path).files
        return _hashed(f"{each}:{workspace.digest(each)}" for each in files)


def _hashed(parts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(parts).encode(errors="replace"), digest_size=16).hexdigest()
