"""Where the value of an expression can come from: through variables, attributes, parameters and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from memlint.analysis import hints
from memlint.analysis.module import Module, Place
from memlint.analysis.proof import trusted
from memlint.analysis.proof.assumptions import Assumption
from memlint.analysis.proof.classes import Classes, Family, class_of_self, is_called, only_names_class
from memlint.analysis.proof.program import Answers, Defined, NotProved, Program
from memlint.analysis.proof.routes import ANY, Route
from memlint.analysis.proof.variables import MOST_BINDINGS
from memlint.models import torch_names
from memlint.source import nodes as n

_MOST_STEPS = 5000
_DEEPEST_QUESTION = 30
_DEEPEST_ROUTE = 6
_TORCH_OBJECTS = ("torch.nn.", "torch.optim.", "torchvision.")
_ITERATE_OVER = trusted.SAME_ITEMS | {"builtins.iter", "builtins.reversed"}
_PLAIN_DECORATORS = torch_names.GRAD_SWITCHES | {"builtins.staticmethod"}


class Origin(NamedTuple):
    """The value that the route leads to within what the node makes."""

    node: n.Node
    module: Module
    route: Route = ()

    @property
    def place(self) -> Place:
        return Place(self.node, self.module)


class Callees(NamedTuple):
    """All that a call may call."""

    functions: frozenset[str]
    """Of libraries."""
    objects: list[Place]
    """The calls that made them from a library's classes, such as layers and losses."""
    own: list[Place]
    """The project's functions, methods and classes."""


class Origins:
    """Each question raises `NotProved` where part of the answer is out of view."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.classes = Classes(program)
        self._open: set[Place] = set()
        self._steps = 0
        self._callees, self._known_stores = Answers[Callees](), Answers[list[Place]]()

    def of(self, place: Place, is_settled: Callable[[Origin], bool] = lambda step: False) -> list[Origin]:
        """A step on the way that `is_settled` is followed no further."""
        self._steps = self._steps if self._open else 0
        if place in self._open or len(self._open) > _DEEPEST_QUESTION:
            raise NotProved
        self._open.add(place)
        try:
            return list(self._ends(Origin(*place), is_settled))
        finally:
            self._open.remove(place)

    def _ends(self, start: Origin, is_settled: Callable[[Origin], bool]) -> Iterator[Origin]:
        pending, seen = [start], {start}
        for origin in pending:
            self._steps += 1
            if self._steps > _MOST_STEPS or len(origin.route) > _DEEPEST_ROUTE:
                raise NotProved
            earlier = [] if is_settled(origin) else self._earlier(origin)
            if earlier is None:
                yield origin
            pending += [each for each in dict.fromkeys(earlier or ()) if each not in seen]
            seen.update(earlier or ())

    def library_name(self, place: Place) -> str:
        """Of a function or a call, where it is named directly. Empty for anything else."""
        node = place.node.callee if isinstance(place.node, n.Call) else place.node
        meaning = self.program.meaning(Place(node, place.module))
        return meaning if isinstance(meaning, str) else ""

    def objects(self, place: Place, *, unwrap: bool = True) -> list[Origin]:
        """The origins of a module or another object, seen through `.to(device)` and wrappers."""
        pending, found = [place], []
        for each in pending:
            for origin in self.of(each):
                inner = self._wrapped(origin) if unwrap or not self.library_name(origin.place) else None
                found += [origin] * (inner is None)
                pending += [inner] if inner is not None and inner not in pending else []
        return found

    def families(self, place: Place) -> list[Family]:
        """Of an object that can only be of the project's classes."""
        classes = [each for origin in self.objects(place) for each in self._classes_of(origin)]
        if not classes:
            raise NotProved
        return [self.classes.family(each) for each in dict.fromkeys(classes)]

    def callees(self, call: Place) -> Callees:
        return self._callees.answer(call.node, lambda: self._find_callees(call))

    def call_sites(self, function: Place) -> list[Place]:
        node, module = function
        assert isinstance(node, n.Function)
        self.refuse_wrapped(function)
        name = node.name.name
        if node.owner is None:
            mentions = self.program.references(Defined(module.variables.of[node], module))
        elif name == "__init__":
            if len(self.classes.family(Place(node.owner, module)).classes) > 1:
                raise NotProved
            mentions = self.program.references(Defined(module.variables.of[node.owner], module))
            mentions = [each for each in mentions if not only_names_class(each)]
        else:
            family = self.classes.family(Place(node.owner, module))
            is_hook = name == "forward" or any("lightning" in each for each in family.library_bases)
            if (
                is_hook
                or hints.is_special_method(name)
                or any(map(_is_getattr, self.classes.reflections(family, name)))
            ):
                raise NotProved
            mentions = self.classes.mentions(family, name, is_method=True)
            mentions = [each for each in mentions if self._may_belong_to(family, each)]
        if name == "<lambda>" or not all(map(is_called, mentions)):
            raise NotProved
        return [Place(each.module.variables.parents[each.node], each.module) for each in mentions]

    def refuse_wrapped(self, function: Place) -> None:
        """A decorator or a generator stands between the function and its callers."""
        node, module = function
        assert isinstance(node, n.Function)
        names = [self.library_name(Place(each, module)) for each in node.decorators]
        if node.scope.suspends or not _PLAIN_DECORATORS.issuperset(names):
            raise NotProved

    def _may_belong_to(self, family: Family, attribute: Place) -> bool:
        assert isinstance(attribute.node, n.Attribute)
        try:
            origins = self.objects(Place(attribute.node.base, attribute.module))
            own = [
                each for each in origins if each.route or not self.library_name(each.place).startswith(_TORCH_OBJECTS)
            ]
            classes = [each for origin in own for each in self._classes_of(origin)]
            return any(not set(self.classes.family(each).classes).isdisjoint(family.classes) for each in classes)
        except NotProved:
            return True

    def _classes_of(self, origin: Origin) -> list[Place]:
        if not origin.route and (owner := class_of_self(origin.node, origin.module)) is not None:
            return [owner]
        if isinstance(origin.node, n.Call) and not origin.route:
            functions, objects, own = self.callees(origin.place)
            if not functions and not objects and all(isinstance(each.node, n.Class) for each in own):
                return own
        raise NotProved

    def _wrapped(self, origin: Origin) -> Place | None:
        node, module, route = origin
        if route or not isinstance(node, n.Call):
            return None
        if self.library_name(origin.place) in trusted.MODULE_WRAPPERS and (first := node.argument("module", 0)):
            return Place(first.value, module)
        is_move = isinstance(node.callee, n.Attribute) and node.callee.name in torch_names.MODULE_RETURNS_SELF
        return Place(node.callee.base, module) if is_move and isinstance(node.callee, n.Attribute) else None

    def _find_callees(self, call: Place) -> Callees:
        assert isinstance(call.node, n.Call)
        callee = Place(call.node.callee, call.module)
        if isinstance(callee.node, n.Attribute) and self.program.meaning(callee) is None:
            families = self.families(Place(callee.node.base, call.module))
            if methods := [each for family in families for each in family.methods(callee.node.name)]:
                if self.program.files_with(callee.node.name, rf"\.{callee.node.name} *=(?!=)"):
                    raise NotProved
                return Callees(frozenset(), [], methods)
        functions, objects, own = set[str](), list[Place](), list[Place]()
        for origin in self.objects(callee):
            name = "" if origin.route else self.library_name(origin.place)
            if name and isinstance(origin.node, n.Call):
                objects.append(origin.place)
            elif name:
                functions.add(name)
            elif isinstance(origin.node, n.Function | n.Class) and not origin.route:
                own.append(origin.place)
            else:
                own += [each for owner in self._classes_of(origin) for each in self._call_methods(owner)]
        homes = {each.module for each in (call, *objects, *own)}
        is_hooked = not Assumption.LAYERS_ARE_NOT_HOOKED.holds_in(*homes)
        if not (functions or objects or own) or (is_hooked and (objects or any(map(_is_forward, own)))):
            raise NotProved
        return Callees(frozenset(functions), objects, own)

    def _call_methods(self, owner: Place) -> list[Place]:
        family = self.classes.family(owner)
        if not (methods := family.methods("__call__") or family.methods("forward")):
            raise NotProved
        return methods

    def _earlier(self, origin: Origin) -> list[Origin] | None:
        """One step back. None where the value is made here."""
        node, module, route = origin
        if isinstance(node, n.Name | n.Attribute):
            return self._bound_to(origin)
        if isinstance(node, n.Conditional | n.Logical):
            arms = (node.body, node.orelse) if isinstance(node, n.Conditional) else (node.left, node.right)
            return [Origin(each, module, route) for each in arms]
        if isinstance(node, n.Walrus):
            return [Origin(node.value, module, route)]
        if isinstance(node, n.Subscript):
            is_position = isinstance(node.index, n.Literal) and isinstance(node.index.value, int | str)
            return [Origin(node.base, module, (getattr(node.index, "value", ANY), *route))] if is_position else None
        if isinstance(node, n.Display) and node.shape == "tuple" and route:
            if any(isinstance(each, n.Starred) for each in node.elements):
                raise NotProved
            chosen = [
                each for index, each in enumerate(node.elements) if route[0] in (ANY, index, index - len(node.elements))
            ]
            return [Origin(each, module, route[1:]) for each in chosen]
        return self._returned_by(origin, node) if isinstance(node, n.Call) else None

    def _returned_by(self, origin: Origin, call: n.Call) -> list[Origin] | None:
        name, (_, module, route) = self.library_name(origin.place), origin
        given = [each.value for each in call.arguments if not each.keyword]
        if given and not any(each.star for each in call.arguments):
            if name in _ITERATE_OVER and route[:1] == (ANY,):
                return [Origin(given[0], module, route)]
            if name == "builtins.next" and len(given) == 1:
                return [Origin(given[0], module, (ANY, *route))]
            if name == "builtins.enumerate" and route[:2] == (ANY, 1):
                return [Origin(given[0], module, (ANY, *route[2:]))]
            if name == "builtins.zip" and len(route) > 1 and isinstance(route[1], int) and 0 <= route[1] < len(given):
                return [Origin(given[route[1]], module, (ANY, *route[2:]))]
        try:
            functions, objects, own = self.callees(origin.place)
        except NotProved:
            return None  # a method of a tensor, or something unknown
        if functions or objects or not all(isinstance(each.node, n.Function) for each in own):
            return None
        return [Origin(value, each.module, route) for each in own for value in self._results(each)]

    def _results(self, function: Place) -> Iterator[n.Node]:
        node, module = function
        assert isinstance(node, n.Function)
        self.refuse_wrapped(function)
        for jump in module.variables.returns.get(node.scope, ()):
            yield jump.value or jump
        if _may_fall_through(node.body):
            yield n.Literal(node.start, node.end, None)

    def _bound_to(self, origin: Origin) -> list[Origin] | None:
        node, module, route = origin
        meaning = self.program.meaning(origin.place)
        if isinstance(meaning, str | Path):
            return None
        if isinstance(meaning, Defined):
            variable, home = meaning
            is_own = isinstance(node, n.Name) and module.variables.of[node] is variable
            bindings = module.variables.reaching(node) if is_own and isinstance(node, n.Name) else variable.bindings
            if not bindings or self.program.is_rebound_elsewhere(meaning):
                raise NotProved
            if len(bindings) == 1 and class_of_self(bindings[0], home):
                return None
            return [each for binding in bindings for each in self._given_to(Place(binding, home), route)]
        if not isinstance(node, n.Attribute):
            raise NotProved
        try:
            families = self.families(Place(node.base, module))
        except NotProved:
            return None  # an attribute of a tensor, or of something unknown
        stores = [each for family in families for each in self._stores(family, node.name)]
        return [each for store in stores for each in self._given_to(store, route)]

    def _stores(self, family: Family, name: str) -> list[Place]:
        return self._known_stores.answer((family, name), lambda: self._find_stores(family, name))

    def _find_stores(self, family: Family, name: str) -> list[Place]:
        mentions = self.classes.mentions(family, name, is_method=False)
        stores = [each for each in mentions if each.module.variables.binder(each.node) is not None]
        is_set_by_name = not all(map(_is_getattr, self.classes.reflections(family, name))) and bool(
            self.program.matches(r"setattr\(self\b|self\.__dict__(?:\.update|\[| *=)")
        )
        if not 0 < len(stores) <= MOST_BINDINGS or is_set_by_name or family.methods(name):
            raise NotProved
        return stores

    def _given_to(self, target: Place, route: Route) -> list[Origin]:
        node, module = target
        if isinstance(node, n.Function | n.Class):
            return [Origin(node, module, route)]
        if isinstance(node, n.Parameter):
            return self._passed_as(target, route)
        binder = module.variables.binder(node)
        while isinstance(parent := module.variables.parents[node], n.Display):
            if any(isinstance(each, n.Starred) for each in parent.elements):
                raise NotProved
            route, node = (parent.elements.index(node), *route), parent  # type: ignore[arg-type]
        if isinstance(parent, n.Assign | n.Walrus):
            return [Origin(parent.value, module, route)] if parent.value else []
        if isinstance(parent, n.Repeat | n.Clause):
            return [Origin(parent.subject if isinstance(parent, n.Repeat) else parent.iterable, module, (ANY, *route))]
        if isinstance(binder, n.AugmentedAssign | n.Delete):
            return [Origin(binder, module, route)] * isinstance(binder, n.AugmentedAssign)
        raise NotProved

    def _passed_as(self, parameter: Place, route: Route) -> list[Origin]:
        node, module = parameter
        function = module.variables.parents[node]
        assert isinstance(node, n.Parameter) and isinstance(function, n.Function)
        sites = self.call_sites(Place(function, module))
        if node.star or not sites:
            raise NotProved
        found = []
        for call, home in sites:
            assert isinstance(call, n.Call)
            given = [each for each in call.arguments if parameter_for(call, each, function) is node]
            if not given and node.default is None:
                raise NotProved
            found.append(Origin(given[0].value, home, route) if given else Origin(node.default or node, module, route))
        return found


def parameter_for(call: n.Call, argument: n.Argument, function: n.Function) -> n.Parameter | None:
    """Raises `NotProved` where a star hides which it is."""
    is_bound = function.owner is not None and "staticmethod" not in map(n.last_name, function.decorators)
    parameters = function.parameters[is_bound:]
    if argument.keyword:
        return next((each for each in parameters if each.name == argument.keyword and not each.star), None)
    position = call.arguments.index(argument)
    is_given_self = (
        is_bound and n.dotted_name(call.arguments[0].value) == "self" and isinstance(call.callee, n.Attribute)
    )
    if any(each.star for each in call.arguments[: position + 1]) or is_given_self:
        raise NotProved
    positional = [each for each in parameters if not each.keyword_only and not each.star]
    return positional[position] if position < len(positional) else None


def _may_fall_through(block: list[n.Statement]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, n.If | n.With):
        return any(map(_may_fall_through, last.blocks()))
    return not isinstance(last, n.Jump)


def _is_forward(callee: Place) -> bool:
    return isinstance(callee.node, n.Function) and callee.node.name.name == "forward"


def _is_getattr(reflection: Place) -> bool:
    return isinstance(reflection.node, n.Call) and n.last_name(reflection.node) == "getattr"
