"""Questions about code as it is written, whether or not a run reaches it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import takewhile

from memlint.analysis.events import Trace
from memlint.analysis.module import Module
from memlint.models import torch_names
from memlint.models.library import Library
from memlint.source import nodes as n


class Syntax:
    """Of the checked file."""

    def __init__(self, module: Module, library: Library, trace: Trace) -> None:
        self._module, self._library, self._trace = module, library, trace

    def calls_of(self, names: Collection[str]) -> list[n.Call]:
        """The calls of these library functions, under any alias."""
        home, endings = self._module, {name.rpartition(".")[2] for name in names}
        found = [each.node for each in self._trace.named(*endings) if each.name in names and each.site.module is home]
        endings |= {alias for name in endings for alias in home.import_aliases.get(name, ())}
        written = (each for name in endings for each in home.calls_by_name.get(name, ()))
        found += [call for scope, call in written if self._library_name(call.callee, scope) in names]
        return sorted((each for each in set(found) if isinstance(each, n.Call)), key=lambda each: each.start)

    def decorated_with(self, names: Collection[str]) -> Iterator[tuple[n.Function, n.Expression]]:
        found = ((each, self.decorator_of(each, *names)) for each in self._module.functions)
        return ((function, decorator) for function, decorator in found if decorator is not None)

    def decorator_of(self, function: n.Function, *names: str) -> n.Expression | None:
        """The first that is one of these library functions, or a call of it. The function may lie in any file."""
        for decorator in function.decorators:
            callee = decorator.callee if isinstance(decorator, n.Call) else decorator
            if self._library_name(callee, function.scope.parent) in names:
                return decorator
        return None

    def says(self, *words: str) -> bool:
        """As a name, an attribute or a keyword, or within a string, as an option's name is."""
        return self._module.mentions(*words) or any(word in self._texts for word in words)

    @cached_property
    def _texts(self) -> str:
        body = self._module.tree.body
        return "\n".join(text for statement in body for text in texts_in(statement))

    def _library_name(self, node: n.Expression, scope: n.Scope | None) -> str | None:
        """The dotted name that imports alone give an expression."""
        first, dot, rest = (n.dotted_name(node) or "").partition(".")
        while scope is not None and first:
            if first in scope.imports:
                return self._library.canonical(scope.imports[first] + dot + rest)
            if first in scope.bound:
                return None
            if first == "Variable" and "torch.autograd." in scope.star_imports:
                return torch_names.VARIABLE
            scope = scope.parent
        return None


def nodes_in(module: Module, region: n.Node) -> Iterator[n.Node]:
    """`region` is a node, or a bare span that covers some statements of one block."""
    if type(region) is not n.Node:
        return n.descendants(region)
    first = module.statement_at(region)
    statements = takewhile(lambda each: each.start < region.end, (first, *module.statements_after(first)))
    return (each for statement in statements for each in n.descendants(statement))


def words_in(node: n.Node) -> set[str]:
    """Its names, attributes and keywords."""
    return {_word(each) for each in n.descendants(node)} - {""}


def texts_in(node: n.Node) -> Iterator[str]:
    """Its strings, apart from those that stand alone, as docstrings do."""
    nodes = list(n.descendants(node))
    alone = {each.values[0] for each in nodes if isinstance(each, n.Evaluate)}
    literals = (each for each in nodes if isinstance(each, n.Literal) and each not in alone)
    return (each.value for each in literals if isinstance(each.value, str))


def is_literal(node: n.Node | None, value: object) -> bool:
    """Of an expression, or of an argument."""
    node = node.value if isinstance(node, n.Argument) else node
    return isinstance(node, n.Literal) and node.value is value


def _word(node: n.Node) -> str:
    if isinstance(node, n.Name | n.Attribute):
        return node.name
    return node.keyword or "" if isinstance(node, n.Argument) else ""
