"""The other files of a project, as one checked file sees them. It notes what was consulted, for the cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from memlint.analysis.index.queries import Index
from memlint.analysis.index.records import FileRecord, ScopeRecord, record_of
from memlint.analysis.module import Module, Place
from memlint.analysis.workspace import Workspace
from memlint.models.library import NEVER_IN_PROJECT, Library, library_with
from memlint.source.document import Document, SourceError
from memlint.source.loading import is_notebook

MAX_CONTEXT_FILES = 80


@dataclass
class Consulted:
    files: set[Path] = field(default_factory=set)
    records: set[Path] = field(default_factory=set)
    """Files of which only the index's record was read."""
    folders: set[Path] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    """The findings hang on which files hold them."""
    names: set[str] = field(default_factory=set)
    """The findings hang on the records of their definitions."""
    is_whole_project: bool = False


@dataclass
class Sources:
    documents: dict[Path, Document]
    answers: dict[object, Any] = field(default_factory=dict)
    """To searches of them all."""


class Project:
    def __init__(
        self,
        workspace: Workspace,
        home: Module,
        library: Library | None = None,
        *,
        alone: bool = False,
        consulted: Consulted | None = None,
    ) -> None:
        """`alone` is for text that has no place on disk."""
        self.workspace = workspace
        self.home = home
        self.library = library or library_with()
        self.alone = alone
        self.root = home.saved_in.parent if alone else workspace.project_root(home.saved_in)
        self.consulted = consulted or Consulted()
        self.limits_reached: dict[str, Place | None] = {}
        """What each limit on work left out, with the first place where it did."""
        self.unreadable: set[Path] = set()
        saved = home if home.saved_in == home.path else workspace.module(home.saved_in)
        self._in_same_file = {each.path: each for each in (*saved.with_written_scripts, home)}
        self._modules: dict[Path, Module | None] = {**self._in_same_file}
        self._search_paths: dict[Path, list[Path]] = {}
        self._searches: dict[str, list[Path]] = {}
        self._records: dict[Path, FileRecord] = {}
        self.index = Index(self.files_with, self._record, self._defining)

    def reach_limit(self, consequence: str, at: Place | None = None) -> None:
        self.limits_reached.setdefault(consequence, at)

    def module(self, path: Path) -> Module | None:
        """None where the file does not parse, or too many have been opened."""
        if path not in self._modules:
            if len(self._modules) > MAX_CONTEXT_FILES:
                self.reach_limit(f"only {MAX_CONTEXT_FILES} other files were read for it")
                return None
            self._modules[path] = self.parsed(path)
            if self._modules[path] is None:
                self.unreadable.add(path)
        return self._modules[path]

    def parsed(self, path: Path) -> Module | None:
        """As `module`, but outside the analysis and its limit."""
        if path in self._in_same_file:
            return self._in_same_file[path]
        self.consulted.files.add(path)
        try:
            module = self.workspace.module(path)
        except SourceError:
            return None
        return None if module.errors else module

    def text(self, path: Path) -> str:
        if path in self._in_same_file:
            return self._in_same_file[path].document.text
        self.consulted.files.add(path)
        try:
            text = self.workspace.document(path).text
        except SourceError:
            text = "\0"
        if "\0" in text:  # as in UTF-16, where no word would be found
            self.unreadable.add(path)
        return text

    def imported_files(self) -> list[Path]:
        """The project's files that the checked one imports."""
        places: list[Path] = []
        for scope in self.home.scopes:
            for dotted in (*scope.imports.values(), *(each.rstrip(".") or each for each in scope.star_imports)):
                place, names = self.locate(self.home.path, dotted) or (None, [])
                while place is not None:
                    places.append(place)
                    place, names = self.child(place, names[0]) if names and place.suffix != ".py" else None, names[1:]
        return [each for each in dict.fromkeys(map(self.file_of, places)) if each and each not in self._in_same_file]

    def locate(self, importer: Path, dotted: str) -> tuple[Path, list[str]] | None:
        """The file or package folder where an import starts, and the names that follow. None for a library."""
        if self.alone:
            return None
        names = dotted.lstrip(".").split(".")
        if level := len(dotted) - len(dotted.lstrip(".")):
            return importer.parents[min(level, len(importer.parents)) - 1], [name for name in names if name]
        if names[0] in NEVER_IN_PROJECT:
            return None
        if importer not in self._search_paths:
            self._search_paths[importer] = self._search_path(importer)
        for folder in self._search_paths[importer]:
            is_outside = not self._is_inside(folder) and names[0] != self.root.name
            found = None if is_outside else self.child(folder, names[0])
            if found and found != importer and (found.suffix == ".py" or self._could_hold(found, names[1:])):
                return found, names[1:]
        return None

    def _is_inside(self, folder: Path) -> bool:
        """`is_relative_to` takes many times as long."""
        return folder.parts[: len(self.root.parts)] == self.root.parts

    def child(self, folder: Path, name: str) -> Path | None:
        entries = self._entries(folder)
        if f"{name}/" in entries and (f"{name}.py" not in entries or "__init__.py" in self._entries(folder / name)):
            return folder / name
        return folder / f"{name}.py" if f"{name}.py" in entries else None

    def file_of(self, place: Path) -> Path | None:
        if place.suffix == ".py":
            return place
        return place / "__init__.py" if "__init__.py" in self._entries(place) else None

    def import_names(self, path: Path) -> list[str]:
        """The words of which an import of the file holds one: its own name, and its folder's."""
        is_in_package = path.parent != self.root or "__init__.py" in self._entries(self.root)
        return [path.stem, path.parent.name] if is_in_package else [path.stem]

    def files_with(self, word: str) -> list[Path]:
        """The related files that hold the word, the nearest first."""
        if word not in self._searches:
            own = [path for path, each in self._in_same_file.items() if word in each.document.shown]
            self.consulted.words.update([] if self.alone else [word])
            others = [] if self.alone else self.workspace.files_with(self.root, word)
            others = [each for each in others if each not in self._in_same_file and self._is_related(each)]
            self._searches[word] = sorted([*own, *others], key=self._distance)
            if not self.alone and (shortfall := self.workspace.listing(self.root).shortfall) is not None:
                self.reach_limit(shortfall)
        return self._searches[word]

    def _is_related(self, path: Path) -> bool:
        """Packages that lie side by side, as installed ones do, are strangers unless one names the other."""
        ours, workspace = self._top_package, self.workspace
        theirs = workspace.top_package(path)
        if theirs in ("", ours) or theirs in self.home.imported_packages:
            return True
        if workspace.import_root(path).name in self.home.imported_packages:  # a package without an `__init__.py`
            return True
        return not ours or is_notebook(path) or path in self._naming_ours

    @cached_property
    def _naming_ours(self) -> frozenset[Path]:
        self.consulted.words.add(self._top_package)
        return frozenset(self.workspace.files_with(self.root, self._top_package))

    @cached_property
    def _top_package(self) -> str:
        return self.workspace.top_package(self.home.path)

    def _record(self, path: Path) -> FileRecord:
        self.consulted.records.update([] if path in self._in_same_file else [path])
        return self._read_record(path)

    def _defining(self, name: str) -> Iterator[tuple[Path, ScopeRecord]]:
        self.consulted.names.update([] if self.alone else [name])
        return ((path, each) for path in self.files_with(name) for each in self._read_record(path).defining(name))

    def _read_record(self, path: Path) -> FileRecord:
        if path not in self._records:
            own = self._in_same_file.get(path)
            is_written = own is not None and own.saved_in != path
            try:
                self._records[path] = record_of(own.document) if own and is_written else self.workspace.record(path)
            except SourceError:
                self._records[path] = FileRecord([], set(), is_readable=False)
        return self._records[path]

    @cached_property
    def all_sources(self) -> Sources:
        """Every file that could use the checked one."""
        own = {path: each.document for path, each in self._in_same_file.items()}
        if self.alone:
            return Sources(own)
        self.consulted.is_whole_project = True
        shared, listing = self.workspace.shared, self.workspace.listing(self.root)
        if listing.shortfall is not None:
            self.reach_limit(listing.shortfall)
        if ("packages", self.root) not in shared:
            folders = {self.workspace.import_root(path).name for path, package in listing.scripts if package}
            shared["packages", self.root] = folders.union(package for _, package in listing.scripts)
        key = self.root, self._top_package, self.home.imported_packages & shared["packages", self.root]
        if key not in shared:
            documents = {}
            for path in filter(self._is_related, listing.files):
                with suppress(SourceError):
                    documents[path] = self.workspace.document(path)
            shared[key] = Sources(documents)
        sources: Sources = shared[key]
        return sources if own.keys() <= sources.documents.keys() else Sources({**sources.documents, **own})

    def _distance(self, path: Path) -> tuple[int, tuple[str, ...]]:
        ours = self.home.path.parts
        shared = next((i for i, (a, b) in enumerate(zip(ours, path.parts, strict=False)) if a != b), len(ours))
        return -shared, path.parts

    def _entries(self, folder: Path) -> frozenset[str]:
        self.consulted.folders.add(folder)
        entries = self.workspace.entries(folder)
        if len(self._in_same_file) == 1:
            return entries
        written = [each.relative_to(folder).parts for each in self._in_same_file if folder in each.parents]
        return entries | {parts[0] + "/" * (len(parts) > 1) for parts in written}

    def _could_hold(self, folder: Path, names: list[str]) -> bool:
        """A folder of data must not hide a library of the same name."""
        if names:
            return "__init__.py" in self._entries(folder) or self.child(folder, names[0]) is not None
        return any(name.endswith(".py") for name in self._entries(folder))

    def _search_path(self, importer: Path) -> list[Path]:
        # Scripts often put a folder above their own on `sys.path`, so each one up to the root is tried.
        above = [folder for folder in importer.parents if self._is_inside(folder)]
        scripts = [folder for folder in above if "__init__.py" not in self._entries(folder)]
        # A root that is itself a package is imported from the folder above it.
        beside = [self.root.parent] if self.root not in scripts else []
        own = [importer.parent] if importer == self.home.path and "__main__" in self.home.document.text else []
        return list(
            dict.fromkeys([*own, *scripts, self.root, self.root / "src", self.home.path.parent, *above, *beside])
        )
