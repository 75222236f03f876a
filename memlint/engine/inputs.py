"""Digests of what a file's findings depend on, which tell whether they still hold."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from memlint.analysis.project import Consulted
from memlint.analysis.workspace import Workspace


class Inputs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, str] = {}

    def of(self, path: Path, consulted: Consulted) -> dict[str, str]:
        keys = [f"file:{each}" for each in {path, *consulted.files}] + [f"folder:{each}" for each in consulted.folders]
        root = self._workspace.project_root(path)
        keys += [f"root:{path}", *[f"project:{root}"] * consulted.searched_project]
        keys += [f"notebooks:{root}"] * consulted.searched_notebooks
        return {key: self._digest(key) for key in sorted(keys)}

    def are_current(self, inputs: Mapping[str, str]) -> bool:
        return bool(inputs) and all(self._digest(key) == digest for key, digest in inputs.items())

    def forget(self) -> None:
        self._known.clear()

    def _digest(self, key: str) -> str:
        if key not in self._known:
            kind, _, name = key.partition(":")
            self._known[key] = self._compute(kind, Path(name))
        return self._known[key]

    def _compute(self, kind: str, path: Path) -> str:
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
        listing = workspace.listing(path)
        files = listing.notebooks if kind == "notebooks" else [each for each, _ in listing.scripts]
        return _hashed(f"{each}:{workspace.digest(each)}" for each in files)


def _hashed(parts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(parts).encode(errors="replace"), digest_size=16).hexdigest()
