"""Where a Python number behaves unlike a tensor: it cannot be divided by zero, or be changed in place."""

from __future__ import annotations

from memlint.analysis.module import Place
from memlint.analysis.proof import trusted
from memlint.analysis.proof.variables import MOST_BINDINGS, iterated_by
from memlint.source import nodes as n

_ONLY_SHOW = trusted.REPORTING_METHODS | {"str"}


def is_sole_name(target: Place) -> bool:
    """No other name or container sees what `+=` does to this variable's value."""
    node, module = target
    if not isinstance(node, n.Name):
        return False
    variables = module.variables
    variable = variables.of[node]
    if len(variable.bindings) > MOST_BINDINGS:
        return False
    is_made_here = all(_gets_new_value(Place(each, module)) for each in variable.bindings)
    return is_made_here and not any(_is_aliased(Place(each, module)) for each in variable.reads)


def _gets_new_value(binding: Place) -> bool:
    binder = binding.module.variables.binder(binding.node)
    if not isinstance(binder, n.Assign) or binder.value is None:
        return isinstance(binder, n.AugmentedAssign)
    value, target = binder.value, binding.module.variables.parents[binding.node]
    if isinstance(value, n.Display) and isinstance(target, n.Display):
        value = next(
            (each for name, each in zip(target.elements, value.elements, strict=False) if name is binding.node), value
        )
    return isinstance(value, n.Literal) or (len(binder.targets) == 1 and isinstance(value, n.Binary))


def _is_aliased(read: Place) -> bool:
    variables = read.module.variables
    user = next(each for each in variables.ancestors(read.node) if not isinstance(each, n.Display | n.Argument))
    if isinstance(user, n.Call):
        return n.last_name(user) not in _ONLY_SHOW
    if isinstance(user, n.Jump):
        return variables.of[read.node].is_global or variables.of[read.node].is_shared
    return not isinstance(user, n.Binary | n.AugmentedAssign | n.Template | n.Evaluate)


def is_never_zero(divisor: Place, term: Place) -> bool:
    """A literal, the length of what the term's loop goes over or of the list that holds it, or the loop's count."""
    node, module = divisor
    if isinstance(node, n.Literal):
        return isinstance(node.value, int | float) and node.value != 0
    if module is not term.module:
        return False
    loops = [each for each in module.variables.ancestors(term.node) if isinstance(each, n.Repeat) and each.target]
    if isinstance(node, n.Call) and n.dotted_name(node.callee) == "len" and len(node.arguments) == 1:
        measured = node.arguments[0].value
        if isinstance(measured, n.Attribute) and measured.name == "dataset":
            measured = measured.base
        return any(_is_same(Place(measured, module), each) for each in (*map(iterated_by, loops), _list_around(term)))
    if isinstance(node, n.Binary) and node.operator == "+" and getattr(node.right, "value", None) == 1:
        bindings = module.variables.reaching(node.left) if isinstance(node.left, n.Name) else [None]
        return all(each in map(_counter, loops) for each in bindings if each is not None) and None not in bindings
    return False


def _is_same(read: Place, other: n.Node | None) -> bool:
    variables = read.module.variables
    if not isinstance(read.node, n.Name) or not isinstance(other, n.Name):
        return False
    return variables.of[read.node] is variables.of[other] and variables.reaching(read.node) == variables.reaching(other)


def _counter(loop: n.Repeat) -> n.Node | None:
    """The variable that counts from 0."""
    call, target = loop.subject, loop.target
    name = n.dotted_name(call.callee) if isinstance(call, n.Call) and len(call.arguments) == 1 else None
    return (
        target.elements[0]
        if name == "enumerate" and isinstance(target, n.Display)
        else target
        if name == "range"
        else None
    )


def _list_around(term: Place) -> n.Node | None:
    call = next((each for each in term.module.variables.ancestors(term.node) if isinstance(each, n.Call)), None)
    return call.callee.base if call and isinstance(call.callee, n.Attribute) and call.callee.name == "append" else None
