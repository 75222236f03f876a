"""One parsed file, with the indexes that need no other file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from memlint.analysis.proof.variables import Variables
from memlint.analysis.unit_tests import unit_test_code
from memlint.models.torch_names import BUILT_ON_TORCH, GRAD_SWITCH_WORDS
from memlint.source import nodes as n
from memlint.source.document import Document, SourceError
from memlint.source.parsing import parse


class Module:
    def __init__(
        self, path: Path, document: Document, saved_in: Path | None = None, tree: n.Tree | None = None
    ) -> None:
        """`tree` is the document's, where that is known to parse."""
        self.path = path
        self.saved_in = saved_in or path
        """The notebook, for a script that its `%%writefile` cells hold."""
        self.document = document
        self.tree, self.errors = (tree, []) if tree else parse(document)

    @cached_property
    def written_scripts(self) -> list[Module]:
        return [Module(self._place_of(name), each, self.path) for name, each in self.document.written_scripts]

    def _place_of(self, script: str) -> Path:
        path = Path(script)
        return self.path.parent / (path.name if path.is_absolute() or ".." in path.parts else path)

    @property
    def with_written_scripts(self) -> list[Module]:
        return [self, *self.written_scripts]

    @property
    def all_errors(self) -> list[SourceError]:
        return [error for each in self.with_written_scripts for error in each.errors]

    def holding(self, cell: int | None) -> Module:
        """Itself, or the script that this cell writes."""
        return next((each for each in self.written_scripts if each.document.lines(cell)), self)

    def text(self, node: n.Node) -> str:
        return self.document.text[node.start : node.end]

    def statement_at(self, node: n.Node) -> n.Statement:
        return self.tree.statements_around(node.start)[-1]

    def statements_after(self, statement: n.Statement) -> list[n.Statement]:
        """The rest of its block."""
        around = self.tree.statements_around(statement.start)
        blocks = around[-2].blocks() if len(around) > 1 else [self.tree.body]
        block = next(each for each in blocks if statement in each)
        return block[block.index(statement) + 1 :]

    def definitions_around(self, node: n.Node) -> list[n.Function | n.Class]:
        around = self.tree.statements_around(node.start)
        return [each for each in around if isinstance(each, n.Function | n.Class)]

    def scope_at(self, node: n.Node) -> n.Scope:
        inside = [each for each in self.definitions_around(node) if node.start >= each.header_end]
        return inside[-1].scope if inside else self.tree.scope

    @cached_property
    def scopes(self) -> list[n.Scope]:
        return list(self.tree.scope.walk())

    @cached_property
    def functions(self) -> list[n.Function]:
        return [scope.definition for scope in self.scopes if isinstance(scope.definition, n.Function)]

    def mentions(self, *words: str) -> bool:
        """As a name, an attribute, a keyword or an import."""
        return not self._words.isdisjoint(words)

    @cached_property
    def _words(self) -> set[str]:
        keywords = {each.keyword or "" for scope in self.scopes for call in scope.calls for each in call.arguments}
        imported = {name for scope in self.scopes for each in scope.imports.values() for name in each.split(".")}
        return keywords.union(
            imported, *(each.names for each in self.scopes), *(each.attributes for each in self.scopes)
        )

    @cached_property
    def calls_by_name(self) -> dict[str, list[tuple[n.Scope, n.Call]]]:
        """By the last name of what they call."""
        found: dict[str, list[tuple[n.Scope, n.Call]]] = {}
        for scope in self.scopes:
            for call in scope.calls:
                found.setdefault(n.last_name(call), []).append((scope, call))
        return found

    def calls_named(self, *names: str) -> list[n.Call]:
        return [call for name in names for _, call in self.calls_by_name.get(name, ())]

    @cached_property
    def wrapped_in_a_switch(self) -> frozenset[str]:
        """The `f` of each `torch.no_grad()(f)`."""
        calls = (each for scope in self.scopes for each in scope.calls if isinstance(each.callee, n.Call))
        wrapping = (each for each in calls if n.last_name(each.callee) in GRAD_SWITCH_WORDS)
        return frozenset(n.last_name(argument.value) for each in wrapping for argument in each.arguments)

    @cached_property
    def scopes_by_word(self) -> dict[str, list[n.Scope]]:
        """Those that mention it, as a name or an attribute."""
        found: dict[str, list[n.Scope]] = {}
        for scope in self.scopes:
            for word in scope.names | scope.attributes:
                found.setdefault(word, []).append(scope)
        return found

    @cached_property
    def looping_names(self) -> set[str]:
        """Of its functions that have a loop."""
        return {each.name.name for each in self.functions if each.scope.has_loop}

    @cached_property
    def top_level_imports(self) -> list[n.Import]:
        return [each for each in self.tree.body if isinstance(each, n.Import)]

    @cached_property
    def import_aliases(self) -> dict[str, set[str]]:
        """By the last name of what they stand for."""
        found: dict[str, set[str]] = {}
        for alias, target in (each for scope in self.scopes for each in scope.imports.items()):
            found.setdefault(target.rpartition(".")[2], set()).add(alias)
        return found

    @cached_property
    def rebound_attributes(self) -> frozenset[str]:
        """Attributes that are assigned outside constructors."""
        scopes = [each for each in self.scopes if not (each.definition and each.definition.name.name == "__init__")]
        return frozenset(name for scope in scopes for name in scope.assigned_attributes)

    @cached_property
    def shared_variables(self) -> frozenset[str]:
        """Names that some function declares `global` or `nonlocal`."""
        return frozenset(name for scope in self.scopes for name in scope.declared)

    @cached_property
    def imported_packages(self) -> frozenset[str]:
        targets = [target for scope in self.scopes for target in (*scope.imports.values(), *scope.star_imports)]
        packages = frozenset(target.partition(".")[0] for target in targets)
        uses_torch = not packages.isdisjoint(BUILT_ON_TORCH) or any("torch" in each.names for each in self.scopes)
        return packages | {"torch"} if self.tree.scope.star_imports and uses_torch else packages

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.tree)

    @cached_property
    def unit_test_code(self) -> frozenset[n.Function]:
        return unit_test_code(self.path, self.tree, self.document.text)

    @cached_property
    def top_level_bindings(self) -> dict[str, n.Statement]:
        return bindings_in(self.tree.body)


class Place(NamedTuple):
    node: n.Node
    module: Module


def bindings_in(body: list[n.Statement]) -> dict[str, n.Statement]:
    """The last definition or assignment of each name in a module or class body."""
    found: dict[str, n.Statement] = {}
    for statement in _flattened(body):
        if isinstance(statement, n.Function | n.Class):
            if not any(n.last_name(each) in ("setter", "deleter") for each in statement.decorators):
                found[statement.name.name] = statement
        elif isinstance(statement, n.Assign) and statement.value:
            for target in statement.targets:
                names = target.elements if isinstance(target, n.Display) else [target]
                found.update((each.name, statement) for each in names if isinstance(each, n.Name))
        elif isinstance(statement, n.Import):
            for alias in statement.aliases:
                found.pop(alias.binds, None)
    return found


def guards_an_import(statement: n.Try) -> bool:
    return any(isinstance(each, n.Import) for each in statement.body[:2])


def _flattened(body: list[n.Statement]) -> Iterator[n.Statement]:
    for statement in body:
        if isinstance(statement, n.Try) and guards_an_import(statement):
            yield from _flattened(statement.body)
        elif isinstance(statement, n.If | n.Try | n.With | n.Arm):
            for block in statement.blocks():
                yield from _flattened(block)
        else:
            yield statement
