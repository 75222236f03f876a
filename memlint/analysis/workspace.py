"""The files on disk and in unsaved buffers, each read and parsed at most once."""

from __future__ import annotations

import hashlib
import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from memlint.analysis.module import Module
from memlint.source.decoding import read_bytes
from memlint.source.document import Document, SourceError
from memlint.source.loading import document_of, text_of

PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_NOT_SOURCE_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages", "__pypackages__"})
_MAX_LISTED_FOLDERS = 20_000
_MAX_LISTED_FILES = 20_000
_MAX_KEPT_CHARACTERS = 12_000_000
"""Of parsed source: about 400 MiB of trees."""


class Workspace:
    def __init__(self, buffers: Mapping[Path, Document] | None = None) -> None:
        self.buffers = dict(buffers or {})
        self._documents: dict[Path, Document | SourceError] = {}
        self._digests: dict[Path, str] = {}
        self._modules: OrderedDict[Path, Module] = OrderedDict()
        self._kept_characters = 0
        self.on_drop: Callable[[Module], object] = lambda module: None
        self._entries: dict[Path, frozenset[str]] = {}
        self._project_roots: dict[Path, Path] = {}
        self._import_roots: dict[Path, Path] = {}
        self._listings: dict[Path, list[tuple[Path, str]]] = {}

    def document(self, path: Path) -> Document:
        """Raises `SourceError`."""
        if path in self.buffers:
            return self.buffers[path]
        if path not in self._documents:
            try:
                self._documents[path] = document_of(path, text_of(path, read_bytes(path)))
            except SourceError as error:
                self._documents[path] = error.with_traceback(None)
        found = self._documents[path]
        if isinstance(found, SourceError):
            raise found
        return found

    def text(self, path: Path) -> str:
        try:
            return self.document(path).text
        except SourceError:
            return ""

    def digest(self, path: Path) -> str:
        if path not in self._digests:
            try:
                document = self.document(path)
                content = f"{document.segments}{document.shown}"
            except SourceError as error:
                content = error.message
            self._digests[path] = hashlib.blake2b(content.encode(errors="replace"), digest_size=16).hexdigest()
        return self._digests[path]

    def module(self, path: Path) -> Module:
        """Raises `SourceError`."""
        document = self.document(path)
        module = self._modules.get(path)
        if module is None or module.document != document:
            self._kept_characters += len(document.text) - (len(module.document.text) if module else 0)
            module = self._modules[path] = Module(path, document)
        self._modules.move_to_end(path)
        while self._kept_characters > _MAX_KEPT_CHARACTERS and len(self._modules) > 1:
            _, dropped = self._modules.popitem(last=False)
            self._kept_characters -= len(dropped.document.text)
            self.on_drop(dropped)
        return module

    def set_buffer(self, path: Path, document: Document | None) -> None:
        """Let `document` stand in for the file; None goes back to the disk."""
        if document is None:
            self.buffers.pop(path, None)
        else:
            self.buffers[path] = document
        self._documents.pop(path, None)
        self._digests.pop(path, None)

    def entries(self, folder: Path) -> frozenset[str]:
        """The names in a folder, with `/` after those of folders."""
        if folder not in self._entries:
            try:
                with os.scandir(folder) as found:
                    self._entries[folder] = frozenset(each.name + "/" * _is_folder(each) for each in found)
            except (OSError, ValueError):
                self._entries[folder] = frozenset()
        return self._entries[folder]

    def forget_disk(self) -> None:
        """Read everything again when it is next needed. Trees stay, for as long as their text is the same."""
        for known in (
            self._documents,
            self._digests,
            self._entries,
            self._listings,
            self._project_roots,
            self._import_roots,
        ):
            known.clear()

    def project_root(self, path: Path) -> Path:
        if (folder := path.parent) not in self._project_roots:
            self._project_roots[folder] = self._find_project_root(path)
        return self._project_roots[folder]

    def _find_project_root(self, path: Path) -> Path:
        home = Path(os.path.expanduser("~"))
        for folder in path.parents:
            if folder == home or folder == folder.parent or folder.name in _NOT_SOURCE_FOLDERS:
                break
            names = self.entries(folder)
            if any(marker in names or f"{marker}/" in names for marker in PROJECT_MARKERS):
                return folder
        return self.import_root(path)

    def import_root(self, path: Path) -> Path:
        """The folder that holds the file's top package, or else the file itself."""
        if (folder := path.parent) not in self._import_roots:
            is_package = "__init__.py" in self.entries(folder) and folder != folder.parent
            self._import_roots[folder] = self.import_root(folder) if is_package else folder
        return self._import_roots[folder]

    def top_package(self, path: Path) -> str:
        root = self.import_root(path)
        return "" if root == path.parent else path.parts[len(root.parts)]

    def listing(self, root: Path) -> list[tuple[Path, str]]:
        """The Python files of a project, in a fixed order, each with the name of its top package."""
        if root not in self._listings:
            is_project = root not in (Path(os.path.expanduser("~")), root.parent)
            files = islice(self._walk(root, _MAX_LISTED_FOLDERS if is_project else 1), _MAX_LISTED_FILES)
            self._listings[root] = [(path, self.top_package(path)) for path in files]
        return self._listings[root]

    def _walk(self, root: Path, most_folders: int) -> Iterator[Path]:
        folders = [root]
        for count, folder in enumerate(folders):
            names = self.entries(folder)
            if count >= most_folders:
                return
            if folder != root and is_environment(names):
                continue
            for name in sorted(names):
                if name.endswith(".py"):
                    yield folder / name
                elif name.endswith("/") and name[0] != "." and name[:-1] not in _NOT_SOURCE_FOLDERS:
                    child = folder / name
                    if not child.is_symlink():
                        folders.append(child)


def is_environment(names: frozenset[str]) -> bool:
    return "pyvenv.cfg" in names or "conda-meta/" in names


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that loops
        return False
