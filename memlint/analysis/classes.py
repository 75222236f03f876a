"""The project's classes: their methods, their bases, and what those make them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

from memlint.analysis.context import Context
from memlint.analysis.module import bindings_in
from memlint.analysis.ops import Op
from memlint.analysis.values import Link, Reference, Value
from memlint.models import torch_names
from memlint.models.library import Library
from memlint.models.schema import Hook, Kind
from memlint.source import nodes as n

_ADD_NOTHING = ("object", "abc.ABC", "typing.Generic")


class ClassValue(Value):
    def __init__(
        self, definition: n.Class, context: Context, library: Library, bases: Callable[[], list[Value]]
    ) -> None:
        """`bases` is called when they are first needed, as it may open other files."""
        super().__init__(Kind.CALLABLE, Link.CUT, Op.CLASS, (), definition, context)
        self.definition = definition
        self.frame = context.frame
        self.library = library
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
        names = (base.name if isinstance(base, Reference) else "" for base in bases)
        return [each for each in names if each not in _ADD_NOTHING]

    @cached_property
    def modelled_bases(self) -> list[str]:
        """A class whose base is unknown may show by its methods which library's class that is."""
        methods = (name for each in self.lineage for name in each.members)
        has_hooks = any(map(self.library.hooks_of, self.outside_bases))
        recognised = self.library.base_recognised_by(methods) if self.has_unseen_base and not has_hooks else None
        return [*self.outside_bases, *filter(None, [recognised])]

    @cached_property
    def has_unseen_base(self) -> bool:
        """An ancestor that we know nothing about may call the methods in any way."""
        return not all(map(self.library.is_known_base, self.outside_bases))

    @cached_property
    def may_be_called_unseen(self) -> bool:
        """By a base, or by name from a method that has grad off."""
        has_hooks = any(map(self.library.hooks_of, self.modelled_bases))
        turns_grad_off = has_hooks or not self.vocabulary.isdisjoint(torch_names.GRAD_SWITCH_WORDS)
        calls = (call for each in self.lineage for scope in each.definition.scope.walk() for call in scope.calls)
        return self.has_unseen_base or (turns_grad_off and any(map(_looks_up_a_method, calls)))

    @cached_property
    def instance_kind(self) -> Kind:
        kinds = {self.library.call(each).returns for each in self.outside_bases}
        if kinds & {Kind.MODULE, Kind.LAYER, Kind.LOSS} or (self.has_unseen_base and self._is_torch_code("forward")):
            return Kind.MODULE
        if Kind.DATASET in kinds or (self._is_torch_code("__getitem__") and self.find("__len__")):
            return Kind.DATASET
        return Kind.OBJECT

    def _is_torch_code(self, method: str) -> bool:
        found = self.find(method)
        return found is not None and "torch" in found[0].frame.module.imported_packages

    def hook(self, method: str) -> Hook | None:
        return next(filter(None, (self.library.hook(each, method) for each in self.modelled_bases)), None)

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

    def methods_reached_from(self, function: n.Function) -> list[n.Function]:
        """Itself, and those that it calls on `self`, directly or not."""
        reached = [function]
        for each in reached:
            members = (self.find(name) for name in sorted(calls_on_self(each)))
            reached += [one[1] for one in members if one and isinstance(one[1], n.Function) and one[1] not in reached]
        return reached

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """Every name and attribute that its methods mention."""
        scopes = [scope for each in self.lineage for scope in each.definition.scope.walk()]
        return frozenset().union(*(scope.attributes for scope in scopes), *(scope.names for scope in scopes))


def is_abstract(function: n.Function) -> bool:
    """It stands for the subclasses' versions, which are not in view."""
    last = function.body[-1]
    raises = isinstance(last, n.Jump) and (
        last.keyword == "raise" or (last.value is not None and n.last_name(last.value) == "NotImplementedError")
    )
    is_marked = any(n.last_name(each) == "abstractmethod" for each in function.decorators)
    is_stub = function.name.name == "forward" and type(last) is n.Statement and len(function.body) <= 2
    return is_marked or is_stub or (raises and len(function.body) <= 2)


def calls_on_self(function: n.Function) -> set[str]:
    methods = (call.callee for call in function.scope.calls if isinstance(call.callee, n.Attribute))
    return {each.name for each in methods if isinstance(each.base, n.Name) and each.base.name == "self"}


def _looks_up_a_method(call: n.Call) -> bool:
    """`getattr(self, name)`, with a name that is not written out."""
    if n.last_name(call) != "getattr" or len(call.arguments) < 2:
        return False
    return n.dotted_name(call.arguments[0].value) == "self" and not isinstance(call.arguments[1].value, n.Literal)
