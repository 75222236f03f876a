"""Does what a library's model says that a call does to its arguments."""

from __future__ import annotations

from functools import partial

from memlint.analysis.context import Loop, Repetition
from memlint.analysis.events import Call, Insert, Insertion
from memlint.analysis.interpreter import calls, control, items, tensors
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Closure,
    Instance,
    Link,
    Partial,
    Value,
    identities,
    identity,
    literal,
    options,
    plain,
)
from memlint.models.library import class_of
from memlint.models.schema import Arguments, CallModel, Kind, Tag
from memlint.source import nodes as n


def method_model(m: Machine, receiver: Value, name: str) -> CallModel:
    return m.library.method_of([each for option in identities(receiver) for each in _classes_of(option)], name)


def _classes_of(value: Value) -> list[str]:
    if isinstance(value, Instance):
        return value.of.outside_bases
    return [value.model.type or class_of(value.made_by)] if value.made_by else []


def is_void(model: CallModel, *calls: Call | None) -> bool:
    """One of the keywords under `unless` is given, to the call or to the constructor of its object."""
    given = [call.keywords[each] for call in calls if call for each in model.unless if each in call.keywords]
    return any(literal(each) not in (False, None) for each in given)


def apply_effects(m: Machine, call: Call) -> Value | None:
    """Gives the result where the model says what it is made of."""
    model, holder = call.model, call.receiver
    if model.differentiates and (objectives := arguments(call, model.differentiates)):
        tensors.backward(m, objectives, call)
        return m.constant(None, call.node)
    is_voided = bool(model.unless) and is_void(model, call, identity(holder).call if holder else None)
    for callback in () if is_voided else arguments(call, model.repeats):
        _repeat(m, callback, call)
    if (networks := arguments(call, model.applies)) and (inputs := arguments(call, (0, "inputs"))):
        return calls.call_value(m, networks[0], Call(call.node, m.context, m.tick(), inputs[:1], {}, []))
    if model.clears and holder is not None and not call.values:
        m.touch(m.trace.removals, plain(holder), call.node)
    if (model.keeps or model.sums) and not is_voided:
        _retain(m, call)
    if model.passes_all and call.arguments:
        return call.arguments[0] if len(call.arguments) == 1 else items.sequence(m, "tuple", call.arguments, call.node)
    passed = next(iter(arguments(call, model.passes)), None)
    for each in identities(passed) if passed is not None and Tag.WRAPS_MODULE in model.tags else ():
        each.kind = Kind.MODULE if each.kind is Kind.UNKNOWN else each.kind
    return passed


def set_up(m: Machine, result: Value, call: Call) -> None:
    """Puts a module that a library has built in the state that it comes in."""
    if not is_void(call.model, call):
        result.is_frozen = call.model.frozen
        if call.model.eval:
            m.write(m.slot(result, "training"), m.constant(False, call.node), call.node)


def arguments(call: Call, wanted: Arguments) -> list[Value]:
    found = (call.argument(each) if isinstance(each, int) else call.keywords.get(each) for each in wanted)
    return [each for each in found if each is not None]


def _retain(m: Machine, call: Call) -> None:
    node = tensors.receiver_node(call) if call.receiver else getattr(call.node, "callee", call.node)
    holder = call.receiver or _state_of_library(m, call.name, node)
    for value in arguments(call, call.model.keeps):
        items.append(m, holder, value, call.node, node)
    for value in arguments(call, call.model.sums):
        added = m.make(Kind.UNKNOWN, Link.COMPUTED, "add", (value,), call.node)
        m.trace.inserts.append(Insert(call.node, m.context, call.time, Insertion.SUM, plain(holder), node, added))


def _state_of_library(m: Machine, function: str, node: n.Node) -> Value:
    """Where a plain function keeps things, for as long as the process lives."""
    if function not in m.library_states:
        with m.back_in(m.world.context):
            m.library_states[function] = m.container("list", node)
    return m.library_states[function]


def _repeat(m: Machine, callback: Value, call: Call) -> None:
    def call_once(target: Value) -> None:
        function = getattr(target, "function", None)
        count = sum(each.default is None and not each.star for each in function.parameters) if function else 1
        given = [m.make(Kind.UNKNOWN, Link.CUT, Op.ELEMENT, (), call.node) for _ in range(count)]
        is_bound = getattr(target, "receiver", None) is not None
        calls.call_value(m, target, Call(call.node, m.context, m.tick(), given[is_bound:], {}, []))

    for target in options(callback):
        if isinstance(target, Closure | Partial | Instance):
            control.repeat(m, Loop(Repetition.WRITTEN, call.node, m.context), partial(call_once, target))
