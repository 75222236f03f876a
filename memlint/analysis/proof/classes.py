"""The project's classes: their relatives, their methods, and the uses of their attributes."""

from __future__ import annotations

import re
from dataclasses import dataclass

from memlint.analysis.module import Module, Place
from memlint.analysis.proof.program import Answers, Defined, NotProved, Program
from memlint.source import nodes as n

_PLAIN_BASE = re.compile(r"builtins\.object|abc\.ABC|torch\.nn\.Module|lightning\.(\w+\.)*LightningModule")
"""They keep an attribute as it is given, and read none of a subclass's."""
_REFLECTS = r"""\b[gs]etattr\([^,]*, *(?!["']\w+["'] *[,)])|\bvars\(\w|\.__dict__"""
_INTERCEPTORS = frozenset({"__getattr__", "__getattribute__", "__setattr__", "__new__"})


@dataclass(eq=False)
class Family:
    """A class with its subclasses, and the ancestors of them all."""

    classes: list[Place]
    library_bases: set[str]

    @property
    def definitions(self) -> list[n.Class]:
        return [each.node for each in self.classes if isinstance(each.node, n.Class)]

    def methods(self, name: str) -> list[Place]:
        """Raises `NotProved` where the name is bound to anything else."""
        found = [
            Place(statement, module)
            for node, module in self.classes
            for statement in getattr(node, "body", ())
            if isinstance(statement, n.Function) and statement.name.name == name
        ]
        if len(found) != sum(name in each.scope.bound for each in self.definitions):
            raise NotProved
        return found


class Classes:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._families, self._mentions = Answers[Family](), Answers[list[Place]]()

    def family(self, of: Place) -> Family:
        """Raises `NotProved` where a base, a decorator or a special method may step in."""
        return self._families.answer(of.node, lambda: self._find_family(of))

    def _find_family(self, of: Place) -> Family:
        classes, library_bases = [of], set[str]()
        for each in classes:
            classes += [child for child in self._subclasses(each) if child not in classes]
        for node, module in classes:
            assert isinstance(node, n.Class)
            if node.decorators or not _INTERCEPTORS.isdisjoint(node.scope.bound):
                raise NotProved
            for base in (self._class_named(Place(each, module)) for each in node.bases):
                if isinstance(base, str) and _PLAIN_BASE.fullmatch(base):
                    library_bases.add(base)
                elif not isinstance(base, Place):
                    raise NotProved
                elif base not in classes:
                    classes.append(base)
        return Family(classes, library_bases)

    def mentions(self, family: Family, name: str, *, is_method: bool) -> list[Place]:
        """Every `.name` of the project that may be the family's. Raises `NotProved`."""
        return self._mentions.answer((family, name, is_method), lambda: self._find_mentions(family, name, is_method))

    def _find_mentions(self, family: Family, name: str, is_method: bool) -> list[Place]:
        word = re.escape(name)
        pattern = rf"(?<!\bself)\.{word}\b" + r"(?!\s*\()" * (not is_method)
        paths = [*(each.module.path for each in family.classes), *self._program.files_with(f".{name}", pattern)]
        paths += self._program.files_with(f"self.{name}", r"(?m)^def \w+\(\s*self\b")
        if self._program.files_with(name, rf"""(?:attr|attrgetter|methodcaller)\([^\n]*["']{word}["']"""):
            raise NotProved
        found = [
            Place(each, module)
            for module in self._program.parsed(paths, name)
            for each in module.variables.attributes.get(name, ())
        ]
        return [
            each
            for each in found
            if (owner_of_self(each) or family.classes[0]) in family.classes
            and (is_method or not is_called(each))
            and self._program.meaning(each) is None
        ]

    def reflections(self, family: Family, name: str) -> list[Place]:
        """The expressions that reach attributes by a computed name: `getattr(...)`, `vars(...)`, `x.__dict__`."""
        found: list[Place] = []
        is_spelled_out = self._program.files_with(name, rf"""["']{re.escape(name)}["']""")
        others = self._program.parsed(self._program.files_with("", _REFLECTS), name) if is_spelled_out else []
        for module in dict.fromkeys([self._program.project.home, *(each.module for each in family.classes), *others]):
            found += [Place(each, module) for each in module.variables.attributes.get("__dict__", ())]
            found += [Place(call, module) for scope in module.scopes for call in scope.calls if _is_reflective(call)]
        return [each for each in found if self._may_be_object(family, each)]

    def _may_be_object(self, family: Family, reflection: Place) -> bool:
        node, module = reflection
        subject = node.arguments[0].value if isinstance(node, n.Call) else getattr(node, "base", node)
        is_module = not isinstance(self._program.meaning(Place(subject, module)), Defined | None)
        return not is_module and (class_of_self(subject, module) or family.classes[0]) in family.classes

    def _subclasses(self, parent: Place) -> list[Place]:
        """Raises `NotProved` where the class is used as a value, which could become a base."""
        found = []
        for mention in self._program.references(Defined(parent.module.variables.of[parent.node], parent.module)):
            user = mention.module.variables.parents[mention.node]
            if isinstance(user, n.Class):
                found.append(Place(user, mention.module))
            elif not (isinstance(user, n.Attribute) or is_called(mention) or only_names_class(mention)):
                raise NotProved
        return found

    def _class_named(self, base: Place) -> Place | str | None:
        meaning = self._program.meaning(base)
        if isinstance(meaning, Defined):
            bindings = meaning.variable.bindings
            return (
                Place(bindings[0], meaning.module) if len(bindings) == 1 and isinstance(bindings[0], n.Class) else None
            )
        return meaning if isinstance(meaning, str) else None


def class_of_self(node: n.Node, module: Module) -> Place | None:
    """The class, where the node is the first parameter of one of its methods or a read of that."""
    bindings = module.variables.of[node].bindings if isinstance(node, n.Name | n.Parameter) else []
    method = module.variables.parents.get(bindings[0]) if len(bindings) == 1 else None
    if not isinstance(method, n.Function) or method.owner is None or method.parameters[:1] != bindings:
        return None
    is_unbound = any(n.last_name(each) in ("staticmethod", "classmethod") for each in method.decorators)
    return None if is_unbound else Place(method.owner, module)


def owner_of_self(attribute: Place) -> Place | None:
    return class_of_self(attribute.node.base, attribute.module) if isinstance(attribute.node, n.Attribute) else None


def is_called(place: Place) -> bool:
    parent = place.module.variables.parents[place.node]
    return isinstance(parent, n.Call) and parent.callee is place.node


def _is_reflective(call: n.Call) -> bool:
    name = call.callee.name if isinstance(call.callee, n.Name) else ""
    if name in ("getattr", "setattr"):
        return len(call.arguments) > 1 and not isinstance(call.arguments[1].value, n.Literal)
    return name == "vars" and bool(call.arguments)


def only_names_class(mention: Place) -> bool:
    """As an annotation, or in `super(Class, self)` and `isinstance`."""
    parents = mention.module.variables.parents
    parent = parents[mention.node]
    if isinstance(parent, n.Argument):
        return n.last_name(parents[parent]) in ("super", "isinstance")  # type: ignore[arg-type]
    return getattr(parent, "annotation", None) is mention.node
