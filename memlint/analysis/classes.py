"""The project's classes: their methods, their bases, and what those make them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from memlint.analysis.context import Context, Frame
from memlint.analysis.module import bindings_in
from memlint.analysis.values import Link, Reference, Value
from memlint.knowledge import frameworks, libraries
from memlint.knowledge.libraries import Kind
from memlint.source import nodes as n

_LOOKS_UP_BY_NAME = re.compile(r"""(?m)^[^#\n]*getattr\(\s*self\s*,(?!\s*["']\w+["']\s*[,)])""")


class ClassValue(Value):
    def __init__(self, definition: n.Class, frame: Frame, context: Context, bases: Callable[[], list[Value]]) -> None:
        """`bases` is called when they are first needed, as it may open other files."""
        super().__init__(Kind.CALLABLE, Link.CUT, "class", (), definition, context)
        self.definition = definition
        self.frame = frame
        self._evaluate_bases: Callable[[], list[Value]] | None = bases
        self._bases: list[Value] = []

    @property
    def bases(self) -> list[Value]:
        if evaluate := self._evaluate_bases:
            self._evaluate_bases = None  # first, so that a class that inherits from itself ends
            self._bases = evaluate()
        return self._bases

    @cached_property
    def members(self) -> dict[str, n.Statement]:
        return bindings_in(self.definition.body)

    @cached_property
    def lineage(self) -> list[ClassValue]:
        """The class and its ancestors in the project, in the order in which methods are looked up."""
        self.__dict__["lineage"] = [self]
        inherited = [each for base in self.bases if isinstance(base, ClassValue) for each in base.lineage]
        # A shared ancestor comes after all its descendants.
        return [self, *reversed(dict.fromkeys(each for each in reversed(inherited) if each is not self))]

    @cached_property
    def outside_bases(self) -> list[str]:
        """Names of library ancestors; an empty string for one that is unknown."""
        bases = [base for each in self.lineage for base in each.bases if not isinstance(base, ClassValue)]
        return [base.name if isinstance(base, Reference) else "" for base in bases]

    def inherits(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.fullmatch(name) for name in self.outside_bases)

    @cached_property
    def has_unseen_base(self) -> bool:
        """An ancestor that we know nothing about may call the methods in any way."""
        known = [frameworks.PASSIVE_BASE, *(pattern for pattern, _ in frameworks.HOOKS_BY_BASE)]
        return any(not any(pattern.fullmatch(name) for pattern in known) for name in self.outside_bases)

    @cached_property
    def may_be_called_unseen(self) -> bool:
        """By a base, or by name from a method that has grad off."""
        turns_grad_off = self.is_lightning or not self.vocabulary.isdisjoint(libraries.GRAD_SWITCH_WORDS)
        texts = (each.frame.module.text(each.definition) for each in self.lineage)
        return self.has_unseen_base or (turns_grad_off and any(map(_LOOKS_UP_BY_NAME.search, texts)))

    @cached_property
    def is_lightning(self) -> bool:
        by_shape = self.has_unseen_base and any(map(self.find, frameworks.LIGHTNING_SIGNATURE))
        return self.inherits(frameworks.LIGHTNING) or (by_shape and not self.inherits(frameworks.TRAINER))

    @cached_property
    def instance_kind(self) -> Kind:
        if self.inherits(frameworks.MODULE) or (self.has_unseen_base and self._is_torch_code("forward")):
            return Kind.MODULE
        if self.inherits(frameworks.DATASET) or (self._is_torch_code("__getitem__") and self.find("__len__")):
            return Kind.DATASET
        return Kind.OBJECT

    def _is_torch_code(self, method: str) -> bool:
        found = self.find(method)
        return found is not None and "torch" in found[0].frame.module.imported_packages

    def hook(self, method: str) -> frameworks.Hook | None:
        if self.is_lightning:
            return frameworks.LIGHTNING_HOOKS.get(method)
        return next((hooks.get(method) for base, hooks in frameworks.HOOKS_BY_BASE if self.inherits(base)), None)

    def find(self, name: str, after: n.Class | None = None) -> tuple[ClassValue, n.Statement] | None:
        if after is None and name in self.members:
            return self, self.members[name]
        lineage = self.lineage
        start = next((index + 1 for index, each in enumerate(lineage) if each.definition is after), 0)
        return next(((each, each.members[name]) for each in lineage[start:] if name in each.members), None)

    @cached_property
    def forward(self) -> n.Function | None:
        found = self.find("forward")
        return found[1] if found is not None and isinstance(found[1], n.Function) else None

    def methods(self) -> Iterator[tuple[ClassValue, n.Function]]:
        for each in self.lineage:
            yield from ((each, member) for member in each.members.values() if isinstance(member, n.Function))

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """Every name and attribute that its methods mention."""
        scopes = [scope for each in self.lineage for scope in each.definition.scope.walk()]
        return frozenset().union(*(scope.attributes for scope in scopes), *(scope.names for scope in scopes))
