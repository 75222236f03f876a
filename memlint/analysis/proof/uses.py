"""Follows a changed tensor to every later use in the project, and judges each."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from enum import IntEnum
from typing import NamedTuple

from memlint.analysis.module import Module, Place
from memlint.analysis.proof.changes import Change
from memlint.analysis.proof.numbers import is_never_zero, is_sole_name
from memlint.analysis.proof.origins import ANY, Origin, Origins, Route, parameter_for
from memlint.analysis.proof.program import Defined, NotProved
from memlint.analysis.proof.tensors import Tensors, arithmetic_operands
from memlint.analysis.proof.variables import Variable
from memlint.knowledge import operations, within, words
from memlint.knowledge.operations import Effect
from memlint.source import nodes as n

_ANY_KEY = "<any key>"
_DEEPEST_ROUTE = 5
_MOST_BINDINGS = 40
"""Past this, each read of a variable is taken to get each of its bindings."""
_COPIES = within("builtins", "list tuple sorted reversed iter dict") | words("collections.deque copy.copy")
_NEW_CONTAINERS = _COPIES | within("collections", "defaultdict OrderedDict")
_TAKE_ELEMENTS = within("builtins", "sum min max") | words(
    "cat concat stack hstack vstack tensor as_tensor <constructor>"
)
_FORMAT_READS_FIELDS = re.compile(r"\{[^{}:]*[.\[]")


class Outcome(IntEnum):
    UNCHANGED = 0
    RETURNED = 1
    """From a function that nothing in the project calls."""
    UNKNOWN = 2
    BROKEN = 3


class Verdict(NamedTuple):
    outcome: Outcome
    at: Place | None = None


class _Flow(NamedTuple):
    """The changed tensor lies at `route` within the value of `node`, in the way that `role` names."""

    role: str
    node: n.Node
    module: Module
    route: Route

    @property
    def place(self) -> Place:
        return Place(self.node, self.module)

    def to(self, node: n.Node, route: Route | None = None, role: str = "value") -> _Flow:
        return _Flow(role, node, self.module, self.route if route is None else route)


_Steps = Iterator["_Flow | Outcome"]


class Uses:
    def __init__(self, origins: Origins, tensors: Tensors, change: Change, term: Place | None = None) -> None:
        """`term` is given where the change makes it a Python number."""
        self._term = term
        self._origins, self._program, self._tensors, self._change = origins, origins.program, tensors, change
        self._verdicts: dict[_Flow, Verdict] = {}
        self._sole_names: dict[Variable | None, bool] = {}
        self._roles = {"value": self._used, "target": self._stored, "holder": self._aliased, "variable": self._read}

    def of_value(self, expression: Place) -> Verdict:
        return self._judge(_Flow("value", *expression, ()))

    def of_binding(self, target: Place) -> Verdict:
        return self._judge(_Flow("target", *target, ()))

    def _judge(self, start: _Flow) -> Verdict:
        """The worst that can be reached from it. What is learned on the way serves the next question."""
        pending, sources = [start], dict[_Flow, list[_Flow]]({start: []})
        ends: list[tuple[Verdict, _Flow]] = []
        for flow in pending:
            if flow in self._verdicts:
                ends.append((self._verdicts.pop(flow), flow))
                continue
            for step in self._steps(flow):
                if isinstance(step, Outcome):
                    ends.append((Verdict(step, flow.place), flow))
                    continue
                pending += [step] * (step not in sources)
                sources.setdefault(step, []).append(flow)
        for verdict, end in sorted(ends, key=lambda each: -each[0].outcome):
            reached = [end] if verdict.outcome else []
            for flow in reached:
                if flow not in self._verdicts:
                    self._verdicts[flow] = verdict
                    reached += sources[flow]
        for flow in pending:
            self._verdicts.setdefault(flow, Verdict(Outcome.UNCHANGED))
        return self._verdicts[start]

    def _steps(self, flow: _Flow) -> _Steps:
        try:
            yield from self._roles[flow.role](flow) if len(flow.route) <= _DEEPEST_ROUTE else [Outcome.UNKNOWN]
        except NotProved:
            yield Outcome.UNKNOWN

    def _apply(self, operation: str, result: _Flow) -> _Steps:
        if operation in self._change.carried_by:
            yield result
        elif operation not in self._change.unaffected:
            yield Outcome.BROKEN if operation in self._change.broken_by else Outcome.UNKNOWN

    def _used(self, flow: _Flow) -> _Steps:
        """What the expression around it does with it."""
        _, node, module, route = flow
        parent = module.variables.parents[node]
        if getattr(parent, "test", None) is node or isinstance(parent, n.Evaluate | n.Template):
            return
        if isinstance(parent, n.Assign | n.Walrus):
            targets = parent.targets if isinstance(parent, n.Assign) else [parent.target]
            yield from (flow.to(each, role="target") for each in targets)
            yield from [flow.to(parent)] * isinstance(parent, n.Walrus)
        elif isinstance(parent, n.AugmentedAssign | n.Binary | n.Unary | n.Comparison):
            yield from self._as_operand(flow, parent)
        elif isinstance(parent, n.Conditional | n.Logical):
            yield flow.to(parent)
        elif isinstance(parent, n.Display | n.DictDisplay | n.Comprehension):
            yield flow.to(parent, _route_into(parent, node, route))
        elif isinstance(parent, n.Repeat | n.Clause):
            if parent.target is not None and node not in getattr(parent, "conditions", ()):
                yield from self._iterated(flow.to(parent.target, role="target"))
        elif isinstance(parent, n.Subscript) and parent.base is node:
            yield from self._subscripted(flow, parent)
        elif isinstance(parent, n.Attribute):
            yield from self._as_receiver(flow, parent)
        elif isinstance(parent, n.Argument):
            yield from self._as_argument(flow, parent)
        elif isinstance(parent, n.Jump) and parent.keyword == "return":
            function = module.variables.scope_of[parent].definition
            sites = self._origins.call_sites(Place(function, module)) if isinstance(function, n.Function) else []
            yield from (_Flow("value", *each, route) for each in sites) if sites else [Outcome.RETURNED]
        else:
            yield Outcome.UNKNOWN

    def _as_operand(self, flow: _Flow, parent: n.AugmentedAssign | n.Binary | n.Unary | n.Comparison) -> _Steps:
        operator, result = parent.operator, flow.to(parent, _unordered(flow.route))
        if isinstance(parent, n.Comparison):
            is_test_for_none = operator.startswith("is") and any(
                isinstance(each, n.Literal) for each in parent.operands
            )
            is_test_for_key = (
                operator.endswith("in") and flow.route and parent.operands[-1] is flow.node and _is_key(flow.route[0])
            )
            if not is_test_for_none and not is_test_for_key:
                yield from self._apply("<identity>" if operator[0].isalpha() or flow.route else "<compare>", result)
        elif operator == "%" and isinstance(parent, n.Binary) and isinstance(parent.left, n.Literal | n.Template):
            yield from self._apply("<format>", result)
        elif (
            operator == "/"
            and self._term
            and not is_never_zero(Place(arithmetic_operands(parent)[1], flow.module), self._term)
        ) or (
            isinstance(parent, n.AugmentedAssign) and self._term and not self._is_sole_name(parent.target, flow.module)
        ):
            yield Outcome.UNKNOWN
        elif isinstance(parent, n.AugmentedAssign):
            for step in self._apply(operator + "=" * (parent.target is flow.node), result):
                is_carried = isinstance(step, _Flow)
                yield from (
                    [result.to(parent.target, role=each) for each in ("target", "holder")] if is_carried else [step]
                )
        elif operator != "not":
            yield from self._apply(operator, result)

    def _is_sole_name(self, target: n.Expression, module: Module) -> bool:
        variable = module.variables.of.get(target)
        if variable not in self._sole_names:
            self._sole_names[variable] = is_sole_name(Place(target, module))
        return self._sole_names[variable]

    def _iterated(self, element: _Flow) -> _Steps:
        if not element.route:
            yield from self._apply("<index>", element)
        elif not _is_key(element.route[0]):  # a dict gives its keys
            yield element._replace(route=element.route[1:])

    def _subscripted(self, flow: _Flow, subscript: n.Subscript) -> _Steps:
        variables, route = flow.module.variables, flow.route
        if not variables.is_read(subscript):
            value = getattr(variables.binder(subscript), "value", None)
            if not route:
                yield Outcome.UNKNOWN
            elif len(route) > 1 and value is not None and _may_select(subscript.index, route[0]):
                yield flow.to(value, route[1:], "holder")
        elif not route:
            yield from self._apply("<index>", flow.to(subscript))
        elif isinstance(subscript.index, n.Slice):
            yield flow.to(subscript, _unordered(route))
        elif _may_select(subscript.index, route[0]):
            yield flow.to(subscript, route[1:])

    def _as_receiver(self, flow: _Flow, attribute: n.Attribute) -> _Steps:
        call, name, route = flow.module.variables.parents[attribute], attribute.name, flow.route
        if not (isinstance(call, n.Call) and call.callee is attribute):
            is_plain_read = not route and flow.module.variables.binder(attribute) is None
            yield from self._apply(name, flow.to(attribute)) if is_plain_read else [Outcome.UNKNOWN]
        elif not route:
            yield from self._apply(name if not call.argument("out") else "", flow.to(call))
        elif name in ("append", "appendleft", "extend", "setdefault", "update") and len(route) > 1:
            inner = route if name in ("extend", "update") else route[1:]
            yield from (flow.to(each.value, inner, "holder") for each in call.arguments[-1:])
            yield from [flow.to(call, route[1:])] * (name == "setdefault")
        elif name in _RESULTS_OF_CONTAINER_METHODS:
            yield flow.to(call, (*_RESULTS_OF_CONTAINER_METHODS[name], *route[1:]) if name != "copy" else route)
        elif name not in ("append", "appendleft", "clear", "extend", "keys", "update"):
            yield Outcome.UNKNOWN

    def _as_argument(self, flow: _Flow, argument: n.Argument) -> _Steps:
        _, _, module, route = flow
        call = module.variables.parents[argument]
        assert isinstance(call, n.Call)
        try:
            functions, objects, own = self._origins.callees(Place(call, module))
        except NotProved:
            yield from self._given_to_method(flow, call, argument)
            return
        for callee in own:
            yield from self._given_to_own(flow, call, argument, callee)
        for name in sorted(functions):
            yield from self._given_to_function(flow, call, argument, name)
        if objects:
            is_layer = bool(self._tensors.layers(Place(call, module))) and not route
            operation = "<loss>" if self._tensors.is_loss(Place(call, module)) else "<layer>"
            yield from self._apply(operation if is_layer else "", flow.to(call))

    def _given_to_own(self, flow: _Flow, call: n.Call, argument: n.Argument, callee: Place) -> _Steps:
        for function in (
            self._origins.classes.family(callee).methods("__init__") or [callee]
            if isinstance(callee.node, n.Class)
            else [callee]
        ):
            if not isinstance(function.node, n.Function):
                raise NotProved
            self._origins.refuse_wrapped(function)
            if (parameter := parameter_for(call, argument, function.node)) is None:
                raise NotProved
            yield _Flow("target", parameter, function.module, flow.route)

    def _given_to_function(self, flow: _Flow, call: n.Call, argument: n.Argument, name: str) -> _Steps:
        route, position = flow.route, call.arguments.index(argument)
        operation = self._tensors.operation(Place(call, flow.module))[0] or name
        if argument.star or call.argument("out") or call.argument("key") or call.argument("inplace"):
            yield from self._apply(operation, flow) if name == "builtins.print" else [Outcome.UNKNOWN]
        elif route and name in _COPIES:
            yield flow.to(call, (argument.keyword, *route) if argument.keyword else _unordered(route))
        elif name == "builtins.dict" and argument.keyword:
            yield flow.to(call, (argument.keyword,))
        elif name in ("builtins.enumerate", "builtins.zip") and route and not _is_key(route[0]):
            yield flow.to(call, (ANY, 1 if name.endswith("enumerate") else position, *route[1:]))
        elif operation in _TAKE_ELEMENTS and len(route) == 1 and (not position or name == "builtins.sum"):
            yield from self._apply(operation, flow.to(call, ()))
        else:
            yield from self._apply(
                operation if not route or operation in self._change.unaffected else "", flow.to(call)
            )

    def _given_to_method(self, flow: _Flow, call: n.Call, argument: n.Argument) -> _Steps:
        """Of a container, a tensor, or an object of a library."""
        if not isinstance(call.callee, n.Attribute):
            raise NotProved
        name, receiver, route = call.callee.name, Place(call.callee.base, flow.module), flow.route
        if name == "format":
            text = flow.module.text(receiver.node)
            is_plain = isinstance(receiver.node, n.Literal | n.Template) and not _FORMAT_READS_FIELDS.search(text)
            yield from self._apply("<format>" if is_plain else "<format_fields>", flow)
        elif argument.star:
            raise NotProved
        elif name in ("append", "appendleft", "extend", "update"):
            is_element = name.startswith("append") or argument.keyword
            yield flow.to(
                receiver.node, (argument.keyword or ANY, *route) if is_element else _unordered(route), "holder"
            )
        elif name in operations.EFFECTS and not route and self._tensors.is_tensor(receiver):
            yield from self._apply(name, flow.to(call))
        elif name == "step":
            made_by = [self._origins.library_name(each.place) for each in self._origins.objects(receiver)]
            is_scheduler = all(each.startswith("torch.optim.lr_scheduler.") for each in made_by)
            yield from self._apply("<schedule>" if is_scheduler else "", flow)
        elif name != "backward" and self._program.files_with(f"def {name}(", rf"def {name}\(\s*self"):
            raise NotProved  # the receiver may be of that class
        else:
            yield from self._apply(f"<{name}>", flow)

    def _stored(self, flow: _Flow) -> _Steps:
        """It is bound to this target."""
        _, node, module, route = flow
        if isinstance(node, n.Name | n.Parameter):
            variable = module.variables.of[node]
            if len(variable.bindings) > _MOST_BINDINGS:
                yield flow.to(variable.bindings[0], role="variable")
                return
            for read in self._program.references(Defined(variable, module)):
                is_own = read.module is module and isinstance(read.node, n.Name)
                if not is_own or node in module.variables.reaching(read.node):  # type: ignore[arg-type]
                    yield from self._read_at(read, route)
        elif isinstance(node, n.Display):
            has_star = any(isinstance(each, n.Starred) for each in node.elements)
            for position, element in enumerate(node.elements):
                if isinstance(element, n.Starred):
                    raise NotProved
                if has_star or not route or not isinstance(route[0], int) or route[0] == position:
                    yield from self._iterated(flow.to(element, role="target"))
        elif isinstance(node, n.Subscript) and not isinstance(node.index, n.Slice):
            yield flow.to(node.base, (_key_of(node.index), *route), "holder")
        elif isinstance(node, n.Attribute):
            yield from self._stored_in_attribute(flow, node)
        else:
            yield Outcome.UNKNOWN

    def _read(self, flow: _Flow) -> _Steps:
        for read in self._program.references(Defined(flow.module.variables.of[flow.node], flow.module)):
            yield from self._read_at(read, flow.route)

    def _read_at(self, mention: Place, route: Route) -> _Steps:
        if mention.module.variables.is_read(mention.node):
            yield _Flow("value", *mention, route)

    def _stored_in_attribute(self, flow: _Flow, attribute: n.Attribute) -> _Steps:
        for family in self._origins.families(Place(attribute.base, flow.module)):
            if family.methods(attribute.name):
                raise NotProved
            for mention in self._origins.classes.mentions(family, attribute.name, is_method=False):
                yield from self._read_at(mention, flow.route)
            for node, module in self._origins.classes.reflections(family):
                name = n.last_name(node) if isinstance(node, n.Expression) else ""
                if name != "setattr":
                    yield _Flow(
                        "value", node, module, flow.route if name == "getattr" else (attribute.name, *flow.route)
                    )

    def _aliased(self, flow: _Flow) -> _Steps:
        """The object that the node refers to was changed in place, so it is followed from where it was made."""
        node = flow.node
        if isinstance(node, n.Subscript):
            yield flow.to(node.base, (_key_of(node.index), *flow.route), "holder")
            return
        for origin in self._origins.of(flow.place):
            made = _Flow("value", origin.node, origin.module, (*origin.route, *flow.route))
            yield from self._made_at(origin, made)

    def _made_at(self, origin: Origin, made: _Flow) -> _Steps:
        node = origin.node
        if isinstance(node, n.Literal):
            return
        if isinstance(node, n.AugmentedAssign):
            yield made.to(node.target, role="holder")
            return
        yield made
        if isinstance(node, n.Display | n.DictDisplay | n.Comprehension):
            entries = _entries(node) if len(made.route) > 1 else []
            yield from (
                made.to(value, made.route[1:], "holder") for key, value in entries if _may_select(key, made.route[0])
            )
        elif isinstance(node, n.Subscript):
            yield made.to(node, role="holder")
        elif isinstance(node, n.Call):
            yield from self._made_by_call(made, node)
        elif not arithmetic_operands(node) or len(made.route) > 1:
            raise NotProved

    def _made_by_call(self, made: _Flow, call: n.Call) -> _Steps:
        name = self._origins.library_name(made.place)
        operation, operands = self._tensors.operation(made.place)
        if name in _NEW_CONTAINERS or name in ("builtins.float", "builtins.int"):
            factories = {self._origins.library_name(Place(each.value, made.module)) for each in call.arguments}
            if len(made.route) > 1 and not factories <= _NEW_CONTAINERS:
                raise NotProved
        elif operations.EFFECTS.get(operation) in (Effect.CONVERT, Effect.VIEW) and operands:
            yield made.to(operands[0], role="holder")
        elif not self._tensors.is_tensor(made.place) and operation != "item":
            raise NotProved


_RESULTS_OF_CONTAINER_METHODS: dict[str, Route] = {
    **dict.fromkeys(("get", "pop", "popleft", "setdefault", "copy"), ()),
    "values": (ANY,),
    "items": (ANY, 1),
}
"""The route to an entry within the result."""


def _route_into(container: n.Display | n.DictDisplay | n.Comprehension, element: n.Node, route: Route) -> Route:
    if getattr(container, "shape", "") == "set" or not any(value is element for _, value in _entries(container)):
        raise NotProved  # a tensor is hashed by its identity
    if isinstance(container, n.DictDisplay):
        key = next(key for key, value in container.entries if value is element)
        return route if key is None else (_key_of(key, _ANY_KEY), *route)
    if isinstance(container, n.Comprehension):
        return (_ANY_KEY if container.shape == "dict" else ANY, *route)
    is_fixed = container.shape == "tuple" and not any(isinstance(each, n.Starred) for each in container.elements)
    return (container.elements.index(element) if is_fixed else ANY, *route)  # type: ignore[arg-type]


def _entries(container: n.Display | n.DictDisplay | n.Comprehension) -> list[tuple[n.Expression | None, n.Expression]]:
    if isinstance(container, n.DictDisplay):
        return container.entries
    return [(None, each) for each in (container.elements if isinstance(container, n.Display) else [container.element])]


def _key_of(index: n.Expression, otherwise: Hashable = ANY) -> Hashable:
    return index.value if isinstance(index, n.Literal) and isinstance(index.value, str) else otherwise


def _is_key(step: Hashable) -> bool:
    return isinstance(step, str)


def _may_select(index: n.Expression | None, step: Hashable) -> bool:
    key = index.value if isinstance(index, n.Literal) else None
    is_exact = isinstance(key, str) or (isinstance(key, int) and key >= 0)
    return not is_exact or step in (ANY, _ANY_KEY, key)


def _unordered(route: Route) -> Route:
    return (ANY, *route[1:]) if route and isinstance(route[0], int) else route
