"""The files on disk and in unsaved buffers, each read and parsed at most once."""

from __future__ import annotations

import hashlib
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from memlint.analysis.index.concordance import Concordance
from memlint.analysis.index.records import FileRecord, record_of
from memlint.analysis.module import Module
from memlint.source.document import Document, SourceError
from memlint.source.loading import document_of, is_notebook, read_source, text_of
from memlint.source.nodes import Tree

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SHELL_SETTINGS = (".bash_profile", ".bashrc", ".profile", ".zshrc")
_NOT_SOURCE_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages", "__pypackages__"})
_MAX_LISTED_FOLDERS = 20_000
_MAX_LISTED_FILES = 20_000
_MAX_KEPT_CHARACTERS = 12_000_000
"""Of parsed source: about 400 MiB of trees."""
Stamp = tuple[int, int, int, int] | None


@dataclass
class Listing:
    """The source files of a project, in a fixed order."""

    scripts: list[tuple[Path, str]] = field(default_factory=list)
    """Each with the name of its top package."""
    notebooks: list[Path] = field(default_factory=list)
    shortfall: str | None = None
    """What a limit left out."""

    @property
    def files(self) -> list[Path]:
        return [*(path for path, _ in self.scripts), *self.notebooks]


class Store(Protocol):
    """Keeps trees and the index's records from run to run, by the digest of their file."""

    def load_tree(self, path: Path, digest: str) -> Tree | None: ...

    def store_tree(self, path: Path, digest: str, tree: Tree) -> None: ...

    def load_record(self, digest: str) -> FileRecord | None: ...

    def store_record(self, digest: str, record: FileRecord) -> None: ...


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
        self._top_packages: dict[Path, str] = {}
        self._listings: dict[Path, Listing] = {}
        self._concordances: dict[Path, Concordance] = {}
        self._records: dict[Path, tuple[str, FileRecord]] = {}
        self._stamps: dict[Path, Stamp] = {}
        """Of each file and folder, from just before it was read."""
        self.store: Store | None = None
        self.shared: dict[object, Any] = {}
        """Answers about the whole project that its files have in common. Any change empties it."""

    def document(self, path: Path) -> Document:
        """Raises `SourceError`."""
        if path in self.buffers:
            return self.buffers[path]
        if path not in self._documents:
            self._stamps[path] = _stamp_of(path)
            try:
                self._documents[path] = document_of(path, text_of(path, read_source(path)))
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

    def files_with(self, root: Path, word: str) -> list[Path]:
        if root not in self._concordances:
            self._concordances[root] = Concordance(self.listing(root).files, self._searchable_text)
        return self._concordances[root].files_with(word)

    def _searchable_text(self, path: Path) -> str:
        try:
            return self.document(path).shown.replace("\0", "")  # so that a file in UTF-16 is found, and reported
        except SourceError:
            return ""

    def record(self, path: Path) -> FileRecord:
        """Raises `SourceError`."""
        digest, store = self.digest(path), self.store
        if path not in self._records or self._records[path][0] != digest:
            if (record := store.load_record(digest) if store else None) is None:
                record = record_of(self.document(path))
                if store is not None:
                    store.store_record(digest, record)
            self._records[path] = digest, record
        return self._records[path][1]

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
            module = self._modules[path] = self._parsed(path, document)
        self._modules.move_to_end(path)
        while self._kept_characters > _MAX_KEPT_CHARACTERS and len(self._modules) > 1:
            _, dropped = self._modules.popitem(last=False)
            self._kept_characters -= len(dropped.document.text)
            self.on_drop(dropped)
        return module

    def _parsed(self, path: Path, document: Document) -> Module:
        if self.store is None or path in self.buffers:
            return Module(path, document)
        tree = self.store.load_tree(path, self.digest(path))
        module = Module(path, document, tree=tree)
        if tree is None and not module.errors and not module.tree.is_deep:
            self.store.store_tree(path, self.digest(path), module.tree)
        return module

    def set_buffer(self, path: Path, document: Document | None) -> None:
        """Let `document` stand in for the file; None goes back to the disk."""
        if document is None:
            self.buffers.pop(path, None)
        else:
            self.buffers[path] = document
        self._documents.pop(path, None)
        self._digests.pop(path, None)
        self.shared.clear()
        for each in self._concordances.values():
            each.note_change(path)

    def entries(self, folder: Path) -> frozenset[str]:
        """The names in a folder, with `/` after those of folders."""
        if folder not in self._entries:
            self._stamps[folder] = _stamp_of(folder)
            try:
                with os.scandir(folder) as found:
                    self._entries[folder] = frozenset(each.name + "/" * _is_folder(each) for each in found)
            except (OSError, ValueError):
                self._entries[folder] = frozenset()
        return self._entries[folder]

    def has_disk_changed(self) -> bool:
        return any(_stamp_of(path) != stamp for path, stamp in self._stamps.items())

    def forget_disk(self) -> None:
        """Read everything again when it is next needed. Trees stay, for as long as their text is the same."""
        for known in (
            self._stamps,
            self._documents,
            self._digests,
            self._entries,
            self._listings,
            self._concordances,
            self.shared,
            self._project_roots,
            self._import_roots,
            self._top_packages,
        ):
            known.clear()

    def project_root(self, path: Path) -> Path:
        if (folder := path.parent) not in self._project_roots:
            self._project_roots[folder] = self._find_project_root(path)
        return self._project_roots[folder]

    def _find_project_root(self, path: Path) -> Path:
        for folder in path.parents:
            if folder.name in _NOT_SOURCE_FOLDERS and not self._is_marked(folder):
                break
            if self._is_marked(folder) and not self._is_home_or_top(folder):
                return folder
        return self.import_root(path)

    def _is_home_or_top(self, folder: Path) -> bool:
        """A home folder may be a repository of settings. In a container, `HOME` may also be the project itself."""
        is_lived_in = not self._is_marked(folder) or not self.entries(folder).isdisjoint(_SHELL_SETTINGS)
        is_home = folder == Path(os.path.expanduser("~")) and is_lived_in
        return (is_home or folder == folder.parent) and not self._is_packaged(folder)

    def _is_marked(self, folder: Path) -> bool:
        return self._is_packaged(folder) or not self.entries(folder).isdisjoint({".git", ".git/"})

    def _is_packaged(self, folder: Path) -> bool:
        return not self.entries(folder).isdisjoint(_PACKAGING_FILES)

    def import_root(self, path: Path) -> Path:
        """The folder that holds the file's top package, or else the file itself."""
        if (root := self._import_roots.get(path)) is None:
            folder = path.parent
            is_package = "__init__.py" in self.entries(folder) and folder != folder.parent
            root = self._import_roots[path] = self.import_root(folder) if is_package else folder
        return root

    def top_package(self, path: Path) -> str:
        if (name := self._top_packages.get(path)) is None:
            root = self.import_root(path)
            name = self._top_packages[path] = "" if root == path.parent else path.parts[len(root.parts)]
        return name

    def listing(self, root: Path) -> Listing:
        if root not in self._listings:
            self._listings[root] = self._list(root)
        return self._listings[root]

    def _list(self, root: Path) -> Listing:
        listing, folders = Listing(), [root]
        is_project = not self._is_home_or_top(root)
        for count, folder in enumerate(folders):
            if count >= _MAX_LISTED_FOLDERS or len(listing.scripts) >= _MAX_LISTED_FILES:
                listing.shortfall = f"only the project's first {_MAX_LISTED_FILES:,} files and folders were searched"
                break
            names = self.entries(folder)
            for name in sorted(names) if folder == root or not is_environment(names) else ():
                if name.endswith(".py"):
                    listing.scripts.append((path := folder / name, self.top_package(path)))
                elif name[-1] in "bB" and is_notebook(folder / name):
                    listing.notebooks.append(folder / name)
                elif is_project and name.endswith("/") and name[0] != "." and name[:-1] not in _NOT_SOURCE_FOLDERS:
                    folders += [] if (folder / name).is_symlink() else [folder / name]
        return listing


def is_environment(names: frozenset[str]) -> bool:
    return "pyvenv.cfg" in names or "conda-meta/" in names


def _stamp_of(path: Path) -> Stamp:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that loops
        return False
