"""What context managers and decorators do to the grad mode."""

from __future__ import annotations

from memlint.analysis import hints
from memlint.analysis.classes import ClassValue
from memlint.analysis.context import Grad
from memlint.analysis.events import Call
from memlint.analysis.interpreter import conditions, expressions
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Closure,
    Container,
    GradScope,
    Instance,
    Reference,
    Value,
    given_name,
    options,
    plain,
)
from memlint.models import torch_names
from memlint.source import nodes as n

_HARMLESS_DECORATORS = frozenset({"staticmethod", "classmethod", "property", "abstractmethod", "override", "setter"})


def switch(m: Machine, call: Call) -> GradScope:
    """The result of `torch.no_grad()` and its like."""
    flag = call.argument(0, "mode")
    is_set = True if flag is None else conditions.truth(flag)
    if is_set is None:
        mode = Grad.UNKNOWN
    elif call.name in torch_names.GRAD_OFF:
        mode = Grad.OFF if is_set else m.context.grad
    else:
        mode = Grad.ON if is_set else Grad.OFF
    return GradScope(mode, call.name, call.node, m.context)


def inside(m: Machine, manager: Value, node: n.Node) -> Grad | None:
    """The mode inside `with manager:`; None where it is left alone."""
    manager = plain(manager)
    if isinstance(manager, Choice):
        modes = {_mode_of(m, each, node) for each in options(manager)}
        return modes.pop() if len(modes) == 1 else Grad.UNKNOWN
    return _mode_of(m, manager, node)


def _mode_of(m: Machine, manager: Value, node: n.Node) -> Grad | None:
    if isinstance(manager, GradScope):
        return manager.mode
    if isinstance(manager, Container):
        return manager.grad_at_yield
    if isinstance(manager, Reference) and manager.name in torch_names.GRAD_OFF:
        return Grad.OFF
    if isinstance(manager, Instance):
        return Grad.UNKNOWN if _switches_grad(manager.of) else None
    if isinstance(manager, Closure | ClassValue):
        return Grad.UNKNOWN if _switches_grad(manager) else None
    if manager.call is not None and manager.call.method == "disable_adapter":  # the weights that are left are frozen
        return Grad.OFF
    is_suggestive = isinstance(node, n.Call | n.Attribute) and hints.suggests(n.last_name(node), hints.GRAD_MODE)
    # A manager that was handed in could be anything. `tqdm(loader)` only passes on what it is given.
    called = manager.call.receiver if manager.call and not manager.call.method else None
    is_parameter = manager.op is Op.PARAMETER and not isinstance(node, n.Call)
    is_handed_in = is_parameter or (called is not None and called.op is Op.PARAMETER)
    is_handed_in = is_handed_in and not hints.suggests(given_name(called or manager), hints.NO_SWITCH)
    return Grad.UNKNOWN if is_suggestive or is_handed_in else None


def _switches_grad(definition: Closure | ClassValue) -> bool:
    if isinstance(definition, ClassValue):
        inherits_switch = not torch_names.GRAD_SWITCHES.isdisjoint(definition.outside_bases)
        return inherits_switch or not torch_names.GRAD_SWITCH_WORDS.isdisjoint(definition.vocabulary)
    scopes = definition.function.scope.walk()
    return any(scope.mentions(word) for scope in scopes for word in torch_names.GRAD_SWITCH_WORDS)


def decorators_of(m: Machine, closure: Closure) -> list[tuple[n.Expression, Value]]:
    found = []
    for decorator in closure.function.decorators:
        if n.last_name(decorator) in _HARMLESS_DECORATORS:
            continue
        with m.back_in(m.context._replace(frame=closure.frame, root=m.set_up_root)):
            value = expressions.evaluate(m, decorator.callee if isinstance(decorator, n.Call) else decorator)
            if isinstance(value, Reference) and value.name in torch_names.GRAD_SWITCHES:
                value = expressions.evaluate(m, decorator)
        found.append((decorator, value))
    return found


def set_by_decorators(m: Machine, decorators: list[tuple[n.Expression, Value]]) -> Grad | None:
    mode = None
    for decorator, value in decorators:
        found = inside(m, value, decorator)
        if found is None and hints.suggests(n.last_name(decorator), hints.GRAD_MODE):
            found = Grad.UNKNOWN
        mode = found or mode
    return mode
