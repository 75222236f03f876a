"""What the names of a project stand for, and where else each is used."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from memlint.analysis.module import Module, Place
from memlint.analysis.project import Project
from memlint.analysis.proof.assumptions import Assumption
from memlint.analysis.proof.variables import Variable
from memlint.models import torch_names
from memlint.models.library import library_with
from memlint.source import nodes as n
from memlint.source.document import Document

_T = TypeVar("_T")
_MOST_FILES = 16
"""That are parsed to answer one question."""
_LONGEST_IMPORT_CHAIN = 24
_PATCH = r"(?m)^[ \t]*(?:torch|F|nn|functional|autograd|builtins|np|plt)\b[\w.]*\.(\w+) *=(?!=)"
_PATCH_BY_NAME = r"""\((?:(?<=\bsetattr\()|(?<=patch\.object\())(?:torch|F|nn)\b[\w.]*, *["'](\w+)"""
_FINDS_MODULES = (
    "import_module", "__import__", "runpy", "sys.modules", "import __main__", "from __main__", "spec_from_file", "%run"
)  # fmt: skip
_WRITES_GLOBALS = r"\b(?:globals|vars|locals)\(\)(?:\.update|\.setdefault|\[.*\] *=(?!=))|(?<![.\w])exec\("
_REFLECTION = ("eval", "exec", "globals", "locals", "vars")


class NotProved(Exception):
    """The code goes out of view, or does something for which there is no rule."""


class Answers(Generic[_T]):
    """Remembers answers, and also that a question has none. One that leads back to itself has none."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _T | None] = {}

    def answer(self, question: Hashable, find: Callable[[], _T]) -> _T:
        if question not in self._known:
            self._known[question] = None
            self._known[question] = find()
        if (found := self._known[question]) is None:
            raise NotProved
        return found


class Defined(NamedTuple):
    variable: Variable
    module: Module


Meaning = str | Path | Defined
"""A library's dotted name, a module of the project, or a variable."""


class Program:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._reflecting: dict[n.Scope | None, bool] = {}
        self._references = Answers[list[Place]]()
        self._starred: dict[tuple[Module, str], Meaning | None] = {}

    def matches(self, pattern: str) -> list[str]:
        """Anywhere in the project's text."""
        sources = self.project.all_sources
        if pattern not in sources.answers:
            sources.answers[pattern] = [found for each in sources.documents.values() for found in each.matches(pattern)]
        found: list[str] = sources.answers[pattern]
        return found

    def upholds(self, assumption: Assumption) -> bool:
        return not self.matches(assumption.value)

    def files_with(self, word: str, pattern: str) -> list[Path]:
        """`word` is a text that each match holds, with its last name as a whole word."""
        sources, names = self.project.all_sources, re.findall(r"\w+", word)
        if (key := (word, pattern)) not in sources.answers:
            documents = sources.documents
            paths = sorted(self.project.files_with(names[-1])) if names else documents
            holding = (each for each in paths if each in documents and word in documents[each].shown)
            sources.answers[key] = [each for each in holding if documents[each].matches(pattern)]
        found: list[Path] = sources.answers[key]
        return found

    def parsed(self, paths: Iterable[Path], word: str) -> list[Module]:
        """Raises `NotProved` where some use of the word could not be read."""
        distinct = list(dict.fromkeys(paths))
        modules = list(filter(None, map(self.project.parsed, distinct))) if len(distinct) <= _MOST_FILES else []
        if len(modules) < len(distinct) or any(is_in_unread_code(each, word) for each in modules):
            raise NotProved
        return modules

    def meaning(self, place: Place) -> Meaning | None:
        """Of a name, or of a member of a module. None for any other expression."""
        node, module = place
        if isinstance(node, n.Name):
            return self._of_variable(module.variables.of[node], module, 0)
        if isinstance(node, n.Attribute) and isinstance(base := self.meaning(Place(node.base, module)), str | Path):
            return self._member(base, node.name, 0)
        return None

    def references(self, defined: Defined) -> list[Place]:
        """Every expression of the project that reads the variable. Raises `NotProved`."""
        return self._references.answer(defined.variable, lambda: self._find_references(defined))

    def _find_references(self, defined: Defined) -> list[Place]:
        variable, module = defined
        if variable.scope not in self._reflecting:
            self._reflecting[variable.scope] = any(map(_reflects, variable.scope.walk() if variable.scope else ()))
        if variable.is_opaque or self._reflecting[variable.scope] or is_in_unread_code(module, variable.name):
            raise NotProved
        foreign = self._foreign_references(defined) if variable.is_global else []
        return [*(Place(each, module) for each in variable.reads), *foreign]

    def is_rebound_elsewhere(self, defined: Defined) -> bool:
        """As by `config.criterion = ...` in another file."""
        name = re.escape(defined.variable.name)
        pattern = rf"(?<!\bself)\.{name}\b *[-+*/]?=(?!=)"
        if not defined.variable.is_global or not self.files_with(f".{defined.variable.name}", pattern):
            return False
        return any(not each.module.variables.is_read(each.node) for each in self._foreign_references(defined))

    def may_be_imported(self, module: Module, name: str) -> bool:
        """Another file may take this name from the module. It is decided by their text alone."""
        pattern = rf"\b{re.escape(name)}\b|import\s*\*|\bgetattr\(|%run\b"
        return any(
            self.project.all_sources.documents[each].matches(pattern)
            for each in self._naming(self.project.import_names(module.path), module)
        )

    def _naming(self, words: Iterable[str], apart_from: Module) -> list[Path]:
        """The files that may import a module of one of these names."""
        patterns = {
            each: rf"""(?:\b(?:import|from|run)\b[^\n]*|["'./]|(?m:^)[ \t]*)\b{re.escape(each)}\b""" for each in words
        }
        found = [path for word, pattern in patterns.items() for path in self.files_with(word, pattern)]
        found += self.files_with("from .", r"from \.+ import") + self._dynamic_importers
        return [each for each in dict.fromkeys(found) if each != apart_from.path]

    @cached_property
    def _dynamic_importers(self) -> list[Path]:
        sources = self.project.all_sources
        if _FINDS_MODULES not in sources.answers:
            documents = sources.documents.items()
            sources.answers[_FINDS_MODULES] = [
                path for path, each in documents if any(text in each.shown for text in _FINDS_MODULES)
            ]
        found: list[Path] = sources.answers[_FINDS_MODULES]
        return found

    def _foreign_references(self, defined: Defined) -> list[Place]:
        name, sources = defined.variable.name, self.project.all_sources.documents
        word = rf"\b{re.escape(name)}\b"
        exporters, importers = [defined.module.path], dict[Path, None]()
        for exporter in exporters:
            words = self.project.import_names(exporter)
            for path in self._naming(words, defined.module):
                importers[path] = None
                is_passed_on = sources[path].matches(rf"\bimport\b[ \\\n]*(?:\*|\([^)]*{word}|(?:\\\n|.)*{word})")
                if (is_passed_on or sources[path].matches(r"def __getattr__\(\w+\)")) and path not in exporters:
                    exporters.append(path)
                if not _looked_into(sources[path]).isdisjoint(words):
                    raise NotProved
        for renamer in (each for each in exporters[1:] if sources[each].matches(rf"{word}\s+as\b")):
            stem = re.escape(self.project.import_names(renamer)[renamer.name == "__init__.py" and -1])
            if self.files_with("import", rf"\b(?:from|import)\b.*\b{stem}\b"):
                raise NotProved  # it may be passed on under its new name
        mentions = rf"""\.\s*{word}|["']{word}["']"""
        users = [each for each in importers if sources[each].matches(word if each in exporters else mentions)]
        return [place for each in self.parsed(users, name) for place in self._references_in(each, defined)]

    def _references_in(self, module: Module, defined: Defined) -> list[Place]:
        name, variables = defined.variable.name, module.variables
        is_dynamic = module.path in self._dynamic_importers
        if is_dynamic and module.document.matches(rf"""["']{re.escape(name)}["']|%run\b"""):
            raise NotProved
        aliases = [variables.of[each] for each in variables.aliases if each.target.endswith(f".{name}")]
        candidates = dict.fromkeys(filter(None, [variables.top_level(name), *aliases]))
        named = [each for each in candidates if self._may_stand_for(each, module, defined)]
        if any(_reflects(scope) for each in named if each.scope for scope in each.scope.walk()):
            raise NotProved
        found: list[n.Node] = [read for each in named for read in each.reads]
        for attribute in variables.attributes.get(name, ()):
            meaning = self.meaning(Place(attribute, module))
            if meaning == defined or (meaning is None and self._may_hold_module(attribute.base, module, is_dynamic)):
                found.append(attribute)
        return [Place(each, module) for each in sorted(found, key=lambda each: each.start)]

    def _may_stand_for(self, variable: Variable, module: Module, defined: Defined) -> bool:
        targets = [each.target for each in variable.bindings if isinstance(each, n.Alias)]
        starred = self._from_star(module, variable.name, 0) if variable.is_global else None
        meanings = [*filter(None, [starred]), *(self._imported(module, each, 0) for each in targets)]
        return any(
            each in (defined, None) or (isinstance(each, Defined) and not each.variable.scope) for each in meanings
        )

    def _may_hold_module(self, node: n.Expression, module: Module, is_dynamic: bool) -> bool:
        """The file finds modules at run time, or uses one of the project's as a value."""
        variables = module.variables
        reads = [read for each in variables.aliases for read in variables.of[each].reads]
        values = [each for each in reads if not isinstance(variables.parents[each], n.Attribute | n.Call)]
        has_module = is_dynamic or any(isinstance(self.meaning(Place(each, module)), Path) for each in values)
        return has_module and n.dotted_name(node) != "self"

    def _of_variable(self, variable: Variable, module: Module, depth: int) -> Meaning | None:
        if depth > _LONGEST_IMPORT_CHAIN or variable.is_opaque:
            return None
        if variable.is_global and module.document.matches(_WRITES_GLOBALS):
            return None
        targets = {each.target if isinstance(each, n.Alias) else "" for each in variable.bindings}
        own: Meaning | None = Defined(variable, module)
        if len(targets) == 1 and "" not in targets:
            own = self._imported(module, targets.pop(), depth + 1)
        starred = self._from_star(module, variable.name, depth + 1) if variable.is_global else None
        if variable.bindings:
            is_last = all(each.end < variable.bindings[0].start for each in module.variables.star_imports)
            return own if starred in (None, own) or is_last else None
        return starred or (self._unpatched(f"builtins.{variable.name}") if hasattr(builtins, variable.name) else None)

    def _from_star(self, module: Module, name: str, depth: int) -> Meaning | None:
        """What the last star import that brings the name gives it."""
        if (module, name) not in self._starred:
            self._starred[module, name] = None  # files can import one another
            self._starred[module, name] = self._search_stars(module, name, depth)
        return self._starred[module, name]

    def _search_stars(self, module: Module, name: str, depth: int) -> Meaning | None:
        for prefix in reversed(module.tree.scope.star_imports):
            if depth > _LONGEST_IMPORT_CHAIN:
                return Defined(Variable(name, None), module)
            source = self._imported(module, prefix.removesuffix(".") if prefix.strip(".") else prefix, depth + 1)
            if isinstance(source, Path) and (found := self._global(source, name, depth + 1)) is not None:
                return found
            if source == "torch.autograd" and name == "Variable":
                return self._unpatched(torch_names.VARIABLE)
            if (
                isinstance(source, str)
                and source.partition(".")[0] in torch_names.BUILT_ON_TORCH
                and name in torch_names.USUAL_NAMES
            ):
                return torch_names.USUAL_NAMES[name]
        return None

    def _imported(self, importer: Module, dotted: str, depth: int) -> Meaning | None:
        found: Meaning | None
        found, names = self.project.locate(importer.path, dotted) or (None, [])
        if found is None:
            return self._unpatched(library_with().canonical(dotted))
        for name in names:
            found = self._member(found, name, depth) if isinstance(found, str | Path) else None
        return found

    def _member(self, base: str | Path, name: str, depth: int) -> Meaning | None:
        if isinstance(base, str):
            return self._unpatched(library_with().member(base, name))
        child = self.project.child(base, name) if base.suffix != ".py" else None
        return child or self._global(base, name, depth + 1)

    def _global(self, place: Path, name: str, depth: int) -> Meaning | None:
        file = self.project.file_of(place)
        if file is None or (name not in (text := self.project.text(file)) and "*" not in text):
            return None
        if (module := self.project.parsed(file)) is None:
            return Defined(Variable(name, None), self.project.home)
        variable = module.variables.top_level(name)
        if variable is None or not variable.bindings:
            return self._from_star(module, name, depth + 1)
        return self._of_variable(variable, module, depth + 1) or Defined(Variable(name, None), module)

    def _unpatched(self, dotted: str) -> str | None:
        return None if dotted.rpartition(".")[2] in self._patched else dotted

    @cached_property
    def _patched(self) -> set[str]:
        return {*self.matches(_PATCH), *self.matches(_PATCH_BY_NAME)}


def is_in_unread_code(module: Module, word: str) -> bool:
    """A notebook's magics, or a cell that does not parse, may use it."""
    document, pattern = module.document, rf"\b{re.escape(word)}\b"
    if any(re.search(pattern, "\n".join(document.lines(each.cell))) for each in module.errors):
        return True
    written = sum(len(each.matches(pattern)) for _, each in document.written_scripts)
    return document.text is not document.shown and len(document.matches(pattern)) - written > len(
        re.findall(pattern, document.text)
    )


def _looked_into(document: Document) -> set[str]:
    """The names in each expression whose attributes are read by a computed name."""
    found = [each for name in ("getattr", "vars", "getmembers") for each in document.matches(rf"{name}\( *([\w.]+)")]
    tables = document.matches(r"(\w+)\.__dict__") if ".__dict__" in document.shown else []
    return {name for each in (*found, *tables) for name in each.split(".")}


def _reflects(scope: n.Scope) -> bool:
    """It reads variables by their names. `vars(args)` does not."""
    calls = [each for each in scope.calls if isinstance(each.callee, n.Name) and each.callee.name in _REFLECTION]
    return any(n.last_name(each) != "vars" or not each.arguments for each in calls) or "f_locals" in scope.attributes
