"""One file's record, from Python's own parser, which is several times as fast as LibCST."""

from __future__ import annotations

import ast
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from memlint.source.document import Document
from memlint.source.parsing import python_tree

WORD = re.compile(r"\w+")
_EMPTYING = frozenset({"clear", "pop", "popleft", "detach_", "data", "zero_"})


@dataclass
class ScopeRecord:
    """A module's body, a class's or a function's, without the definitions in it."""

    name: str = ""
    owner: str = ""
    """The class, for a method."""
    is_class: bool = False
    bases: set[str] = field(default_factory=set)
    decorators: set[str] = field(default_factory=set)
    """Every name and attribute in what they call."""
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    """The last name of each callee. Also `base.name`, and `name:text` where the first argument is a literal."""
    resets: set[str] = field(default_factory=set)
    """Attributes that it assigns, empties or detaches. Those of `self` begin with a dot."""

    def mentions(self, *words: str) -> bool:
        return any(each in self.names or each in self.attributes or each in self.decorators for each in words)

    def to_json(self) -> list[Any]:
        return [sorted(each) if isinstance(each, set) else each for each in vars(self).values()]


@dataclass
class FileRecord:
    scopes: list[ScopeRecord]
    imports: set[str]
    """Dotted names, with a leading dot for each relative level."""
    is_readable: bool = True
    """If it is not, a scope claims to do everything with every word, which errs towards silence."""

    def mentions(self, *words: str) -> bool:
        return any(each in self._words for each in words)

    def has_attribute(self, name: str) -> bool:
        return name in self._attributes

    def calls(self, name: str) -> bool:
        return any(name in each.calls for each in self.scopes)

    def defining(self, name: str) -> list[ScopeRecord]:
        return self._by_name.get(name, [])

    def has_method(self, owner: str, name: str) -> bool:
        return any(each.owner == owner for each in self.defining(name))

    def may_import(self, *modules: str) -> bool:
        """By their last names. What `from . import name` takes may come from any file of the package."""
        is_from_package = any(each[0] == "." and "." not in each.lstrip(".") for each in self.imports)
        named = (name for each in self.imports for name in each.split("."))
        return not self.is_readable or is_from_package or any(each in modules for each in named)

    @cached_property
    def digest(self) -> str:
        return hashlib.blake2b(ascii(self.to_json()).encode(), digest_size=16).hexdigest()

    @cached_property
    def _words(self) -> set[str]:
        return set().union(*(words for each in self.scopes for words in (each.names, each.attributes, each.decorators)))

    @cached_property
    def _attributes(self) -> set[str]:
        return set().union(*(each.attributes for each in self.scopes))

    @cached_property
    def _by_name(self) -> dict[str, list[ScopeRecord]]:
        found: dict[str, list[ScopeRecord]] = {}
        for scope in self.scopes:
            found.setdefault(scope.name, []).append(scope)
        return found

    def to_json(self) -> list[Any]:
        return [[each.to_json() for each in self.scopes], sorted(self.imports), self.is_readable]

    @classmethod
    def from_json(cls, fields: list[Any]) -> FileRecord:
        rows, imports, is_readable = fields
        scopes = [ScopeRecord(*row[:3], *map(set, row[3:])) for row in rows]
        return cls(scopes, set(imports), is_readable)


def record_of(document: Document) -> FileRecord:
    record = FileRecord([body := ScopeRecord()], set())
    for segment in document.segments:
        text = document.text[segment.start : segment.end]
        if (tree := python_tree(text)) is not None:
            _read(tree, body, record)
            continue
        words = set(WORD.findall(text.replace("\0", "")))
        record.scopes.append(ScopeRecord(names=words, attributes=words, calls=words, resets=words))
        record.is_readable = False
    return record


def _read(tree: ast.AST, body: ScopeRecord, record: FileRecord) -> None:
    pending: list[tuple[list[Any], ScopeRecord]] = [([tree], body)]
    for nodes, scope in pending:
        for node in nodes:
            kind = type(node)
            if kind is ast.Name:
                scope.names.add(node.id)
            elif kind is ast.Attribute:
                scope.attributes.add(node.attr)
                _note_reset(node, scope)
                nodes.append(node.value)
            elif kind in (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef):
                record.scopes.append(inner := _scope_of(node, scope))
                pending.append(([*node.body], inner))
                nodes += node.bases if kind is ast.ClassDef else node.args.defaults
            elif kind is ast.Import:
                record.imports.update(each.name for each in node.names)
            elif kind is ast.ImportFrom:
                prefix = "." * node.level + (f"{node.module}." if node.module else "")
                record.imports.update(prefix + each.name for each in node.names)
                scope.names.update(each.name for each in node.names if each.asname)
            elif kind is not ast.Constant:
                if kind is ast.Call:
                    _note_call(node, scope)
                elif kind is ast.Assign and _is_copy(node):
                    nodes.append(node.value)
                    continue
                elif kind is ast.Assign and isinstance(node.value, ast.Constant) and node.value.value is None:
                    _add_reset(node.targets[0], scope)
                elif kind is ast.Subscript and _empties(node):
                    _add_reset(node.value, scope)
                nodes += ast.iter_child_nodes(node)


def _scope_of(node: Any, outer: ScopeRecord) -> ScopeRecord:
    callees = [each.func if isinstance(each, ast.Call) else each for each in node.decorator_list]
    bases = [each.value if isinstance(each, ast.Subscript) else each for each in getattr(node, "bases", ())]
    return ScopeRecord(
        node.name,
        outer.name if outer.is_class else "",
        isinstance(node, ast.ClassDef),
        set(map(_last_name, bases)),
        {_last_name(each) for callee in callees for each in ast.walk(callee)} - {""},
    )


def _note_call(call: ast.Call, scope: ScopeRecord) -> None:
    name = _last_name(call.func)
    scope.calls.add(name)
    if isinstance(call.func, ast.Attribute):
        scope.calls.add(f"{_last_name(call.func.value)}.{name}")
    given = [*call.args, *(each.value for each in call.keywords)]
    texts = [each.value if isinstance(each, ast.Constant) else None for each in given[:2]]
    if texts and isinstance(texts[0], str) and texts[0].isidentifier():
        scope.calls.add(f"{name}:{texts[0]}")
    if name in ("setattr", "delattr") and len(texts) == 2 and isinstance(texts[1], str):
        scope.resets.add(texts[1])


def _note_reset(node: ast.Attribute, scope: ScopeRecord) -> None:
    if not isinstance(node.ctx, ast.Load):
        _add_reset(node, scope)
    if node.attr in _EMPTYING:
        _add_reset(node.value, scope)


def _add_reset(target: ast.expr, scope: ScopeRecord) -> None:
    while isinstance(target, ast.Subscript):
        target = target.value
    if isinstance(target, ast.Attribute):
        scope.resets.add("." * (_last_name(target.value) == "self") + target.attr)


def _empties(node: ast.Subscript) -> bool:
    return isinstance(node.ctx, ast.Del) or (isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Slice))


def _is_copy(node: ast.Assign) -> bool:
    """`a.state = b.state` hands on what has been gathered."""
    value = node.value
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr == "clone":
        value = value.func.value
    target = node.targets[0]
    return isinstance(target, ast.Attribute) and isinstance(value, ast.Attribute) and target.attr == value.attr


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
