"""Who can read a changed tensor once it is put in a variable, an attribute or a container."""

from __future__ import annotations

from memlint.analysis.module import Place
from memlint.analysis.proof.arguments import COPIES
from memlint.analysis.proof.flows import Flow, Follower, Outcome, Steps
from memlint.analysis.proof.origins import Origin
from memlint.analysis.proof.program import Defined, NotProved
from memlint.analysis.proof.routes import (
    Route,
    entries_of,
    key_of,
    may_select,
)
from memlint.analysis.proof.tensors import arithmetic_operands
from memlint.analysis.proof.variables import MOST_BINDINGS
from memlint.models import operations, within
from memlint.models.operations import Effect
from memlint.source import nodes as n

_NEW_CONTAINERS = COPIES | within("collections", "defaultdict OrderedDict")


def stored(f: Follower, flow: Flow) -> Steps:
    """It is bound to this target."""
    _, node, module, route = flow
    if isinstance(node, n.Name | n.Parameter):
        variable = module.variables.of[node]
        if len(variable.bindings) > MOST_BINDINGS:
            yield Outcome.UNKNOWN if f.term else flow.to(variable.bindings[0], role="variable")
            return
        for read in f.program.references(Defined(variable, module)):
            is_own = read.module is module and module.variables.of.get(read.node) is variable
            if not is_own or node in module.variables.reaching(read.node):  # type: ignore[arg-type]
                yield from _read_at(read, route)
    elif isinstance(node, n.Display):
        has_star = any(isinstance(each, n.Starred) for each in node.elements)
        for position, element in enumerate(node.elements):
            if isinstance(element, n.Starred):
                raise NotProved
            if has_star or not route or not isinstance(route[0], int) or route[0] == position:
                yield from f.iterated(flow.to(element, role="target"))
    elif isinstance(node, n.Subscript) and not isinstance(node.index, n.Slice):
        yield flow.to(node.base, (key_of(node.index), *route), "holder")
    elif isinstance(node, n.Attribute) and (route or not f.term):  # a module's buffer takes no number
        yield from _stored_in_attribute(f, flow, node)
    else:
        yield Outcome.UNKNOWN


def read_anywhere(f: Follower, flow: Flow) -> Steps:
    for read in f.program.references(Defined(flow.module.variables.of[flow.node], flow.module)):
        yield from _read_at(read, flow.route)


def _read_at(mention: Place, route: Route) -> Steps:
    if mention.module.variables.is_read(mention.node):
        yield Flow("value", *mention, route)


def _stored_in_attribute(f: Follower, flow: Flow, attribute: n.Attribute) -> Steps:
    for family in f.origins.families(Place(attribute.base, flow.module)):
        if family.methods(attribute.name):
            raise NotProved
        for mention in f.origins.classes.mentions(family, attribute.name, is_method=False):
            yield from _read_at(mention, flow.route)
        for node, module in f.origins.classes.reflections(family, attribute.name):
            name = n.last_name(node) if isinstance(node, n.Expression) else ""
            if name != "setattr":
                yield Flow("value", node, module, flow.route if name == "getattr" else (attribute.name, *flow.route))


def aliased(f: Follower, flow: Flow) -> Steps:
    """The object that the node refers to was changed in place, so it is followed from where it was made."""
    node = flow.node
    if isinstance(node, n.Subscript):
        yield flow.to(node.base, (key_of(node.index), *flow.route), "holder")
        return
    for origin in f.origins.of(flow.place):
        made = Flow("value", origin.node, origin.module, (*origin.route, *flow.route))
        yield from _made_at(f, origin, made)


def _made_at(f: Follower, origin: Origin, made: Flow) -> Steps:
    node = origin.node
    if isinstance(node, n.Literal):
        return
    if isinstance(node, n.AugmentedAssign):
        yield made.to(node.target, role="holder")
        return
    if not isinstance(node, n.Expression):
        raise NotProved
    yield made
    if isinstance(node, n.Display | n.DictDisplay | n.Comprehension):
        entries = entries_of(node) if len(made.route) > 1 else []
        yield from (
            made.to(value, made.route[1:], "holder") for key, value in entries if may_select(key, made.route[0])
        )
    elif isinstance(node, n.Subscript):
        yield made.to(node, role="holder")
    elif isinstance(node, n.Call):
        yield from _made_by_call(f, made, node)
    elif not arithmetic_operands(node) or len(made.route) > 1:
        raise NotProved


def _made_by_call(f: Follower, made: Flow, call: n.Call) -> Steps:
    name = f.origins.library_name(made.place)
    operation, operands = f.tensors.operation(made.place)
    if name in _NEW_CONTAINERS or name in ("builtins.float", "builtins.int"):
        factories = {f.origins.library_name(Place(each.value, made.module)) for each in call.arguments}
        if len(made.route) > 1 and not factories <= _NEW_CONTAINERS:
            raise NotProved
    elif operations.EFFECTS.get(operation) in (Effect.CONVERT, Effect.VIEW) and operands:
        yield made.to(operands[0], role="holder")
    elif not f.tensors.is_tensor(made.place) and operation != "item":
        raise NotProved
