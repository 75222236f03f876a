"""Follows a changed tensor to every later use in the project, and judges each."""

from __future__ import annotations

from memlint.analysis.module import Place
from memlint.analysis.proof.arguments import as_argument
from memlint.analysis.proof.flows import Flow, Follower, Outcome, Steps, Verdict
from memlint.analysis.proof.numbers import is_never_zero, is_sole_name
from memlint.analysis.proof.program import NotProved
from memlint.analysis.proof.routes import (
    ANY,
    Route,
    is_key,
    may_select,
    route_into,
    unordered,
)
from memlint.analysis.proof.storage import aliased, read_anywhere, stored
from memlint.analysis.proof.tensors import arithmetic_operands
from memlint.source import nodes as n

_DEEPEST_ROUTE = 5
_RESULTS_OF_CONTAINER_METHODS: dict[str, Route] = {
    **dict.fromkeys(("get", "pop", "popleft", "setdefault", "copy"), ()),
    "values": (ANY,),
    "items": (ANY, 1),
}
"""The route to an entry within the result."""


class Uses:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._verdicts: dict[Flow, Verdict] = {}

    def of_value(self, expression: Place) -> Verdict:
        return self._judge(Flow("value", *expression, ()))

    def of_binding(self, target: Place) -> Verdict:
        return self._judge(Flow("target", *target, ()))

    def _judge(self, start: Flow) -> Verdict:
        """The worst that can be reached from it. What is learned on the way serves the next question."""
        pending, sources = [start], dict[Flow, list[Flow]]({start: []})
        ends: list[tuple[Verdict, Flow]] = []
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

    def _steps(self, flow: Flow) -> Steps:
        try:
            yield from (
                _ROLES[flow.role](self._follower, flow) if len(flow.route) <= _DEEPEST_ROUTE else [Outcome.UNKNOWN]
            )
        except NotProved:
            yield Outcome.UNKNOWN


def _used(f: Follower, flow: Flow) -> Steps:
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
        yield from _as_operand(f, flow, parent)
    elif isinstance(parent, n.Conditional | n.Logical):
        yield flow.to(parent)
    elif isinstance(parent, n.Display | n.DictDisplay | n.Comprehension):
        yield flow.to(parent, route_into(parent, node, route))
    elif isinstance(parent, n.Repeat | n.Clause):
        if parent.target is not None and node not in getattr(parent, "conditions", ()):
            yield from f.iterated(flow.to(parent.target, role="target"))
    elif isinstance(parent, n.Subscript) and parent.base is node:
        yield from _subscripted(f, flow, parent)
    elif isinstance(parent, n.Attribute):
        yield from _as_receiver(f, flow, parent)
    elif isinstance(parent, n.Argument):
        yield from as_argument(f, flow, parent)
    elif isinstance(parent, n.Jump) and parent.keyword == "return":
        function = module.variables.scope_of[parent].definition
        sites = f.origins.call_sites(Place(function, module)) if isinstance(function, n.Function) else []
        yield from (Flow("value", *each, route) for each in sites) if sites else [Outcome.RETURNED]
    else:
        yield Outcome.UNKNOWN


def _as_operand(f: Follower, flow: Flow, parent: n.AugmentedAssign | n.Binary | n.Unary | n.Comparison) -> Steps:
    operator, result = parent.operator, flow.to(parent, unordered(flow.route))
    if isinstance(parent, n.Comparison):
        is_test_for_none = operator.startswith("is") and any(isinstance(each, n.Literal) for each in parent.operands)
        is_test_for_key = (
            operator.endswith("in") and flow.route and parent.operands[-1] is flow.node and is_key(flow.route[0])
        )
        if not is_test_for_none and not is_test_for_key:
            yield from f.apply("<identity>" if operator[0].isalpha() or flow.route else "<compare>", result)
    elif operator == "%" and isinstance(parent, n.Binary) and isinstance(parent.left, n.Literal | n.Template):
        yield from f.apply("<format>", result)
    elif f.term is not None and _trips_a_number(flow, parent, f.term):
        yield Outcome.UNKNOWN
    elif isinstance(parent, n.AugmentedAssign):
        for step in f.apply(operator + "=" * (parent.target is flow.node), result):
            is_carried = isinstance(step, Flow)
            yield from (
                [result.to(parent.target, role=each) for each in ("target", "holder")] if is_carried else [step]
            )
    elif operator != "not":
        yield from f.apply(operator, result)


def _trips_a_number(flow: Flow, operation: n.AugmentedAssign | n.Binary | n.Unary, term: Place) -> bool:
    if operation.operator == "/" and not is_never_zero(Place(arithmetic_operands(operation)[1], flow.module), term):
        return True
    return isinstance(operation, n.AugmentedAssign) and not is_sole_name(Place(operation.target, flow.module))


def _subscripted(f: Follower, flow: Flow, subscript: n.Subscript) -> Steps:
    variables, route = flow.module.variables, flow.route
    if not variables.is_read(subscript):
        value = getattr(variables.binder(subscript), "value", None)
        if not route:
            yield Outcome.UNKNOWN
        elif len(route) > 1 and value is not None and may_select(subscript.index, route[0]):
            yield flow.to(value, route[1:], "holder")
    elif not route:
        yield from f.apply("<index>", flow.to(subscript))
    elif isinstance(subscript.index, n.Slice):
        yield flow.to(subscript, unordered(route))
    elif may_select(subscript.index, route[0]):
        yield flow.to(subscript, route[1:])


def _as_receiver(f: Follower, flow: Flow, attribute: n.Attribute) -> Steps:
    call, name, route = flow.module.variables.parents[attribute], attribute.name, flow.route
    if not (isinstance(call, n.Call) and call.callee is attribute):
        is_plain_read = not route and flow.module.variables.binder(attribute) is None
        yield from f.apply(name, flow.to(attribute)) if is_plain_read else [Outcome.UNKNOWN]
    elif not route:
        yield from f.apply(name if not call.argument("out") else "", flow.to(call))
    elif name in ("append", "appendleft", "extend", "setdefault", "update") and len(route) > 1:
        if name == "update" and any(each.keyword or each.star for each in call.arguments):
            raise NotProved
        inner = route if name in ("extend", "update") else route[1:]
        yield from (flow.to(each.value, inner, "holder") for each in call.arguments[-1:])
        yield from [flow.to(call, route[1:])] * (name == "setdefault")
    elif name in _RESULTS_OF_CONTAINER_METHODS:
        yield flow.to(call, (*_RESULTS_OF_CONTAINER_METHODS[name], *route[1:]) if name != "copy" else route)
    elif name not in ("append", "appendleft", "clear", "extend", "keys", "update"):
        yield Outcome.UNKNOWN


_ROLES = {"value": _used, "target": stored, "holder": aliased, "variable": read_anywhere}
