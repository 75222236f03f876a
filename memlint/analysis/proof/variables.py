"""The variables of one file: where each is bound and read, and which bindings reach a read."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from memlint.source import nodes as n

MOST_BINDINGS = 40
"""Past this many, the bindings of one variable are not told apart, so that time stays linear."""
_START = attrgetter("start")


@dataclass(eq=False)
class Variable:
    name: str
    scope: n.Scope | None
    """None for that of a comprehension."""
    bindings: list[n.Node] = field(default_factory=list)
    """Names that are targets, parameters, aliases and definitions, in source order."""
    reads: list[n.Name] = field(default_factory=list)
    is_shared: bool = False
    """Another scope binds it too."""

    @property
    def is_global(self) -> bool:
        return self.scope is not None and self.scope.parent is None

    @property
    def is_opaque(self) -> bool:
        """It is an attribute of a class, or is bound by something that the tree leaves out."""
        return self.scope is not None and (
            isinstance(self.scope.definition, n.Class) or self.name in self.scope.captured
        )


_Hidden = dict[str, Variable]
"""The variables of the comprehensions around a node."""


class Variables:
    def __init__(self, tree: n.Tree) -> None:
        self.parents: dict[n.Node, n.Node] = {}
        self.of: dict[n.Node, Variable] = {}
        self.attributes: dict[str, list[n.Attribute]] = {}
        self.returns: dict[n.Scope, list[n.Jump]] = {}
        self.aliases: list[n.Alias] = []
        self.star_imports: list[n.Import] = []
        self.scope_of: dict[n.Node, n.Scope] = {}
        """Of each name, attribute, call and `return`."""
        self._tree = tree
        self._named: dict[tuple[n.Scope | None, str], Variable] = {}
        self._blocks: dict[n.Node, list[n.Statement]] = dict.fromkeys(tree.body, tree.body)
        pending: list[tuple[n.Node, n.Scope, _Hidden]] = [(each, tree.scope, {}) for each in tree.body]
        while pending:
            pending += self._enter(*pending.pop())
        for variable in {*self.of.values(), *self._named.values()}:
            variable.bindings.sort(key=_START)
            variable.reads.sort(key=_START)

    def top_level(self, name: str) -> Variable | None:
        return self._named.get((self._tree.scope, name))

    def ancestors(self, node: n.Node) -> Iterator[n.Node]:
        while node in self.parents:
            yield (node := self.parents[node])

    def statement(self, node: n.Node) -> n.Statement:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, n.Statement))

    def binder(self, node: n.Node) -> n.Node | None:
        """The statement, clause or walrus of which the node is a target, or part of one."""
        parent = self.parents.get(node)
        while isinstance(parent, n.Display | n.Starred):
            node, parent = parent, self.parents.get(parent)
        if isinstance(parent, n.Assign):
            return parent if node in parent.targets else None
        if isinstance(parent, n.With):
            return parent if any(node is target for _, target in parent.items) else None
        return parent if getattr(parent, "target", None) is node else None

    def is_read(self, node: n.Node) -> bool:
        return isinstance(self.binder(node), n.AugmentedAssign | None)

    def loop_around(self, node: n.Node) -> n.Node | None:
        """The innermost construct that may run it again."""
        return next((each for each in self.ancestors(node) if isinstance(each, _REPEATS)), None)

    def may_be_caught(self, node: n.Node) -> bool:
        """The program may go on after it raises."""
        around = list(self.ancestors(node))
        managers = [manager for each in around if isinstance(each, n.With) for manager, _ in each.items]
        return any(isinstance(each, n.Try) and each.handlers for each in around) or "suppress" in map(
            n.last_name, managers
        )

    def always_precedes(self, earlier: n.Statement, node: n.Node) -> bool:
        block = self._blocks.get(earlier)
        return block is not None and earlier.end <= node.start < block[-1].end

    def reaching(self, read: n.Name) -> list[n.Node]:
        """The bindings whose value the read may get."""
        variable = self.of[read]
        bindings = variable.bindings
        is_lazy = any(isinstance(each, n.Comprehension) and each.shape == "iterator" for each in self.ancestors(read))
        if variable.is_shared or is_lazy or self.scope_of[read] is not variable.scope:
            return bindings
        statement = self.statement(read)
        found = []
        for index in range(bisect_left(bindings, getattr(statement, "header_end", statement.end), key=_START), 0, -1):
            binding = bindings[index - 1]
            binder = self.binder(binding) or binding
            if binder is statement or (isinstance(binder, n.Assign) and binder.value is None):
                continue
            found.append(binding)
            if self._dominates(binder, read):
                break
        else:
            binder = read
        loops = [each for each in (statement, *self.ancestors(statement)) if isinstance(each, n.Repeat)]
        repeated = [each for each in loops if binder is read or not each.contains(binder)]
        if repeated:
            first, last = (bisect_left(bindings, each, key=_START) for each in (repeated[-1].start, repeated[-1].end))
            found += bindings[first:last]
        return list(dict.fromkeys(found))

    def _dominates(self, binder: n.Node, read: n.Node) -> bool:
        if isinstance(binder, n.Repeat | n.With):
            return binder.body[0].start <= read.start < binder.body[-1].end
        return isinstance(binder, n.Assign | n.AugmentedAssign) and self.always_precedes(binder, read)

    def _enter(self, node: n.Node, scope: n.Scope, hidden: _Hidden) -> Iterator[tuple[n.Node, n.Scope, _Hidden]]:
        self._note(node, scope, hidden)
        if isinstance(node, n.Statement):
            for block in node.blocks():
                self._blocks.update(dict.fromkeys(block, block))
        if isinstance(node, n.Comprehension):
            targets = [each for clause in node.clauses for each in n.descendants(clause.target)]
            inner = hidden | {each.name: Variable(each.name, None) for each in targets if isinstance(each, n.Name)}
            first = node.clauses[0]
            self.parents.update(dict.fromkeys(n.children(node), node) | dict.fromkeys(n.children(first), first))
            yield first.iterable, scope, hidden
            rest = [each for each in (*n.children(node), *n.children(first)) if each not in (first, first.iterable)]
            yield from ((each, scope, inner) for each in rest)
            return
        own = node.scope if isinstance(node, n.Function | n.Class) else None
        for child in n.children(node):
            self.parents[child] = node
            if own is not None and isinstance(child, n.Statement):
                yield child, own, {name: each for name, each in hidden.items() if name not in own.bound}
            elif own is None or child is not getattr(node, "name", None):
                yield child, scope, hidden

    def _note(self, node: n.Node, scope: n.Scope, hidden: _Hidden) -> None:
        if isinstance(node, n.Name | n.Attribute | n.Call | n.Jump):
            self.scope_of[node] = scope
        if isinstance(node, n.Name):
            variable = self.of[node] = hidden.get(node.name) or self._look_up(node.name, scope)
            if self.binder(node) is not None:
                self._bind(node, variable, scope)
            if self.is_read(node):
                variable.reads.append(node)
                if variable.scope is scope and isinstance(scope.definition, n.Class):  # it may not be bound yet
                    self._look_up(node.name, self._tree.scope).reads.append(node)
        elif isinstance(node, n.Attribute):
            self.attributes.setdefault(node.name, []).append(node)
        elif isinstance(node, n.Jump) and node.keyword == "return":
            self.returns.setdefault(scope, []).append(node)
        elif isinstance(node, n.Import) and not node.aliases:
            self.star_imports.append(node)
        elif isinstance(node, n.Alias):
            self.aliases.append(node)
            self._bind(node, self._look_up(node.binds, scope), scope)
        elif isinstance(node, n.Function | n.Class):
            self._bind(node, self._look_up(node.name.name, scope), scope)
            for parameter in getattr(node, "parameters", ()):
                self._bind(parameter, self._look_up(parameter.name, node.scope), node.scope)

    def _bind(self, node: n.Node, variable: Variable, scope: n.Scope) -> None:
        self.of[node] = variable
        variable.bindings.append(node)
        # A walrus can stand anywhere in a statement, and in a generator that runs later.
        variable.is_shared |= variable.scope is not scope or isinstance(self.parents.get(node), n.Walrus)

    def _look_up(self, name: str, start: n.Scope) -> Variable:
        scope = start
        while (outer := scope.parent) is not None:
            is_visible = scope is start or not isinstance(scope.definition, n.Class)
            if is_visible and name in scope.bound and name not in scope.declared:
                break
            scope = self._tree.scope if scope.declared.get(name) == "global" else outer
        return self._named.setdefault((scope, name), Variable(name, scope))


_REPEATS = n.Repeat | n.Comprehension | n.Function


def iterated_by(loop: n.Repeat) -> n.Expression:
    """Inside `enumerate` and `tqdm`."""
    subject = loop.subject
    while isinstance(subject, n.Call) and n.last_name(subject) in ("enumerate", "tqdm") and subject.arguments:
        subject = subject.arguments[0].value
    return subject
