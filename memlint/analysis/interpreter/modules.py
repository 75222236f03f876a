"""Calls of modules, and the methods that every module has."""

from __future__ import annotations

from collections.abc import Sequence

from memlint.analysis import hints
from memlint.analysis.classes import is_abstract
from memlint.analysis.context import Loop, Repetition, Site
from memlint.analysis.events import Call
from memlint.analysis.interpreter import attributes, calls, conditions, control, functions, instances, items, modelled
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Closure,
    Constant,
    Instance,
    Link,
    Partial,
    Value,
    all_inputs,
    identities,
    identity,
    literal,
    nearby,
    options,
    owners,
)
from memlint.models import torch_names
from memlint.models.schema import Kind
from memlint.source import nodes as n


def mark_as_module(value: Value) -> None:
    for each in identities(value):
        if each.kind is Kind.UNKNOWN:
            each.kind = Kind.MODULE


def apply(m: Machine, callee: Value, call: Call, base: Value | None = None) -> Value:
    """Call something whose code is not followed. Whether it is a module is settled when all evidence is in."""
    call.receiver = callee
    if base is None:
        call.model = modelled.method_model(m, callee, "__call__")
        if m.context.forward is None and (layers := _own_layers_in_sequence(callee)):
            return _run_sequence(m, callee, layers, call)
        if call.model.grad is False:
            m.trace.calls["__call__"].append(call)
            return m.make(Kind.UNKNOWN, Link.CUT, Op.METHOD, call.values, call.node)
        if (result := modelled.apply_effects(m, call)) is not None:
            return result
    call.result = m.make(Kind.UNKNOWN, Link.APPLIED, Op.CALL, [*call.values, base or callee], call.node)
    call.result.call = call
    _record(m, call, callee)
    return call.result


def _own_layers_in_sequence(callee: Value) -> Sequence[Value]:
    """The layers of a `Sequential`, if one of them is the project's and keeps something on itself."""
    module = identity(callee)
    layers = (
        module.inputs if module.made_by == torch_names.SEQUENTIAL and module.call and not module.call.spread else ()
    )
    forwards = (each.of.forward for each in layers if isinstance(each, Instance) and each.of.forward)
    return layers if any(_may_keep_state(each.scope) for each in forwards) else ()


def _may_keep_state(scope: n.Scope) -> bool:
    return bool(scope.assigned_attributes) or scope.assigns_into_attribute or scope.mentions("append")


def _run_sequence(m: Machine, module: Value, layers: Sequence[Value], call: Call) -> Value:
    _record(m, call, module)
    outer, given = m.context, call.arguments[:1]
    m.context = outer._replace(forward=call)
    for layer in layers:
        inner = Call(call.node, m.context, m.tick(), given, {}, [])
        forward = instances.attribute(m, layer, "forward", call.node) if isinstance(layer, Instance) else None
        given = [functions.follow(m, forward, inner) if isinstance(forward, Closure) else apply(m, layer, inner)]
    m.leave(outer)
    call.result = given[0]
    return call.result


def run_forward(m: Machine, module: Instance, forward: Closure, call: Call) -> Value:
    """Only the outermost module is followed: that shows the shape of its result, and costs little."""
    if m.context.forward is not None or module.kind is not Kind.MODULE:
        is_own = module.kind is not Kind.MODULE or m.context.frame.receiver is module
        return functions.follow(m, forward, call) if is_own else apply(m, module, call)
    if is_abstract(forward.function) or not functions.can_follow(m, forward, call):
        return apply(m, module, call)
    call.receiver = module
    _record(m, call, module)
    outer = m.context
    m.context = outer._replace(forward=call)
    result = functions.follow(m, forward, call)
    m.leave(outer)
    return result


def _record(m: Machine, call: Call, callee: Value) -> None:
    m.trace.applications.append(call)
    if m.context.forward is None:
        call.eval_call, call.is_frozen = eval_call(callee), identity(callee).is_frozen_for(m.context)


def eval_call(module: Value) -> Site | None:
    """Where the module, or one that holds it, was last put in eval mode."""
    for each in (owner for option in identities(module) for owner in owners(option)):
        if each.cells and (cell := each.cells.get("training")) and cell.writes:
            modes = cell.value.inputs if isinstance(cell.value, Choice) else [cell.value]
            return modes[0].site if all(literal(mode) is False for mode in modes) else None
    return None


def hand_over_mode(m: Machine, unknown: Value, methods: list[Closure]) -> None:
    """An unknown object is taken for one of ours, which so inherits its eval mode, and may be frozen as it is."""
    if any(each.is_frozen for each in owners(identity(unknown))):
        m.context.root.callers_unknown = True
    if (site := eval_call(unknown)) is not None:
        for receiver in (each.receiver for each in methods if each.receiver is not None):
            m.write(m.slot(receiver, "training"), Constant(False, *site), site.node)


def call_method(m: Machine, base: Value, name: str, call: Call) -> Value | None:
    """None where it is not one of a module's methods, or `base` may be a tensor."""
    first = call.argument(0, "mode", "requires_grad")
    sets_mode = (name == "eval" and first is None) or (name == "train" and _is_flag(first) and len(call.values) < 2)
    packages = m.context.frame.module.imported_packages
    if base.kind is Kind.UNKNOWN and ("torch" in packages or "tensorflow" not in packages):
        if name == "train" and sets_mode:
            for each in identities(base):  # trainers have `train()` too
                each.may_be_module = True
        elif name in torch_names.MODULE_EVIDENCE and (sets_mode or name != "eval"):
            mark_as_module(base)
    if isinstance(base, Instance) and base.kind is Kind.OBJECT and base.of.has_unseen_base and "torch" in packages:
        base.kind = Kind.MODULE if sets_mode and name == "eval" else base.kind  # its bases are picked at run time
    if sets_mode:
        training = name == "train" and (first is None or conditions.truth(first))
        mode = m.unknown(call.node) if training is None else m.constant(training, call.node)
        for each in identities(base):
            m.write(m.slot(each, "training"), mode, call.node)
        return base
    if name in torch_names.MODULE_HOOKS:
        return _register_hook(m, name, call)
    if call.model.forward and base.kind is Kind.UNKNOWN and "torch" in packages and call.values:
        for each in identities(base):
            each.may_be_module = True
        return apply(m, base, call, base)
    is_module = any(each.kind in (Kind.MODULE, Kind.LAYER, Kind.LOSS) for each in identities(base))
    turns_grad_off = name == "requires_grad_" and first is not None and literal(first) is not True
    if hints.freezes_all(name) or (is_module and turns_grad_off):
        for each in identities(base):
            each.freeze(m.context)
    if not is_module:
        return None
    if name in torch_names.PARAMETER_LISTS:
        return _parameters(m, base, name, call)
    if name in ("append", "extend", "add_module") and identity(base).made_by in torch_names.MODULE_CONTAINERS:
        note_layers(m, identity(base), call.arguments[-1:])
    if name in ("register_buffer", "register_parameter", "add_module") and len(call.arguments) >= 2:
        if isinstance(attribute := literal(call.arguments[0]), str):
            attributes.store(m, base, attribute, call.arguments[1], call.node)
        return m.constant(None, call.node)
    if name == "apply" and isinstance(visit := call.argument(0), Closure) and _may_freeze(visit.function.scope):
        functions.follow(m, visit, call.with_arguments([base]))
    if name in torch_names.MODULE_RETURNS_SELF:
        return base
    if call.model.grad is False:
        result = m.make(Kind.UNKNOWN, Link.CUT, Op.METHOD, call.values, call.node)
        result.owner = base
        return result
    return apply(m, base, call, base) if call.model.forward else None


def note_layers(m: Machine, container: Value, added: Sequence[Value]) -> None:
    """One that is given only pieces of frozen models is frozen."""
    if models := [each for each in nearby(added, _taken_from) if each.kind is Kind.MODULE]:
        were_frozen = m.holds_only_frozen.get(container)
        are_frozen = were_frozen is not False and all(any(each.is_frozen for each in owners(one)) for one in models)
        m.holds_only_frozen[container] = are_frozen
        if are_frozen or were_frozen:
            container.is_frozen = are_frozen


def _taken_from(layers: Value) -> Sequence[Value]:
    """As in `list(backbone.children())[:-1]`."""
    if layers.kind in (Kind.MODULE, Kind.LAYER):
        return ()
    return [layers.owner] if layers.op is Op.METHOD and layers.owner else all_inputs(layers)


def _may_freeze(scope: n.Scope) -> bool:
    """All that it is applied to: one that tests the layer's type leaves the others to train."""
    is_selective = scope.mentions("isinstance") or scope.mentions("__class__") or scope.mentions("type")
    return not is_selective and any(map(scope.mentions, ("requires_grad", "requires_grad_", "setattr")))


def _is_flag(value: Value | None) -> bool:
    return value is None or isinstance(literal(value), bool) or value.op in (Op.MASK, Op.NOT, Op.PARAMETER)


def _parameters(m: Machine, module: Value, name: str, call: Call) -> Value:
    for each in identities(module):
        each.lists_its_weights = True
    parameter = m.make(Kind.TENSOR, Link.SAME, Op.WEIGHTS, (), call.node)
    parameter.owner, parameter.requires_grad = module, True
    pair = [m.plain_value(call.node, Op.KEY), parameter]
    found = m.container("iterator", call.node)
    items.add(m, found, items.sequence(m, "tuple", pair, call.node) if name == "named_parameters" else parameter)
    return found


def _register_hook(m: Machine, name: str, call: Call) -> Value:
    def arguments() -> list[Value]:
        given, output = (m.make(Kind.TENSOR, Link.SAME, Op.HOOKED, (), call.node) for _ in range(2))
        before = [m.unknown(call.node), items.sequence(m, "tuple", [given], call.node)]
        return [*before, output] if name == "register_forward_hook" else before

    hook = call.argument(0, "hook")
    if hook is not None and name in torch_names.FORWARD_HOOKS:
        callables = [attributes.load(m, hook, "__call__", call.node)] if isinstance(hook, Instance) else options(hook)
        if (closure := next((each for each in callables if isinstance(each, Closure)), None)) is not None:
            functions.call_back(m, closure, call, Repetition.HOOK, arguments)
        elif isinstance(hook, Partial):
            loop = Loop(Repetition.HOOK, call.node, m.context, iterable=hook)
            control.repeat(m, loop, lambda: calls.call_value(m, hook, call.with_arguments(arguments())))
    return m.make(Kind.OBJECT, Link.CUT, Op.METHOD, (), call.node)
