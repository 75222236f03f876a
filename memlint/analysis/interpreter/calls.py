"""Evaluates a call: finds out what is called, and hands over to the module that knows it."""

from __future__ import annotations

from functools import partial

from memlint.analysis.classes import ClassValue, is_abstract
from memlint.analysis.events import Call
from memlint.analysis.interpreter import (
    attributes,
    call_targets,
    control,
    expressions,
    functions,
    instances,
    items,
    library,
    methods,
    modules,
    roots,
)
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Closure,
    Container,
    Instance,
    Item,
    Namespace,
    Partial,
    RecordType,
    Reference,
    Value,
    options,
    plain,
)
from memlint.models.schema import Kind
from memlint.source import nodes as n

_KNOWN_CALLEES = (Closure, ClassValue, Reference, Partial, Instance, RecordType)
_NEVER_GUESSED = frozenset({"forward", "__call__", "__init__", "backward", "to", "get", "append"})


def evaluate(m: Machine, node: n.Call) -> Value:
    callee = node.callee
    if not isinstance(callee, n.Attribute):
        value = expressions.evaluate(m, callee)
        return call_value(m, value, _arguments(m, node))
    if isinstance(callee.base, n.Call) and n.dotted_name(callee.base.callee) == "super":
        return _call_inherited(m, callee.name, _arguments(m, node))
    base = expressions.evaluate(m, callee.base)
    return call_method(m, base, callee.name, _arguments(m, node))


def _arguments(m: Machine, node: n.Call) -> Call:
    positional: list[Value] = []
    keywords: dict[str, Value] = {}
    spread: list[Value] = []
    for argument in node.arguments:
        value = expressions.evaluate(m, argument.value)
        if argument.keyword:
            keywords[argument.keyword] = value
        elif not argument.star:
            (spread if spread else positional).append(value)
        elif argument.star == "*" and isinstance(value, Container) and value.length is not None and not spread:
            positional += [items.part(m, value, index, argument) for index in range(value.length)]
        elif argument.star == "**" and isinstance(value, Container) and value.shape == "dict":
            for key, cell in list((value.cells or {}).items()):
                if isinstance(key, Item) and isinstance(key.index_, str) and cell.value is not m.unbound:
                    keywords[key.index_] = m.read(cell)
            spread += [value.rest] if value.rest is not None and value.rest.inputs else []
        else:
            spread.append(value)
    return Call(node, m.context, m.tick(), positional, keywords, spread)


def call_value(m: Machine, callee: Value, call: Call) -> Value:
    found = options(callee)
    if any(each.op is Op.LATER for each in found):  # of a table that may get more entries
        found = [each for each in found if each.op not in (Op.LATER, Op.MISSING)] or found
    if not all(isinstance(each, _KNOWN_CALLEES) for each in found):
        return modules.apply(m, callee, call)
    if len(found) > call_targets.MOST_TARGETS and not all(isinstance(each, Instance) for each in found):
        if not all(isinstance(each, Closure | ClassValue) for each in found):
            return modules.apply(m, callee, call)
        m.reach_limit(call_targets.TOO_MANY_TARGETS, call.node)
        found = found[: call_targets.MOST_TARGETS]
    if len(found) == 1:
        return _call_known(m, found[0], call)
    if all(isinstance(each, Instance) for each in found):
        return modules.apply(m, callee, call)
    return control.either(m, call.node, [partial(_call_in_arm, m, each, call) for each in found])


def _call_in_arm(m: Machine, callee: Value, call: Call) -> Value:
    return _call_known(m, callee, Call(call.node, m.context, call.time, call.arguments, call.keywords, call.spread))


def _call_known(m: Machine, callee: Value, call: Call) -> Value:
    if isinstance(callee, Reference):
        call.name = callee.name
        return library.call(m, call)
    if isinstance(callee, Closure):
        if callee.function.name.name == "forward" and isinstance(callee.receiver, Instance):
            return modules.run_forward(m, callee.receiver, callee, call)
        return functions.follow(m, callee, call)
    if isinstance(callee, ClassValue):
        return instances.construct(m, callee, call)
    if isinstance(callee, RecordType):
        return items.record(m, callee.fields, call)
    if isinstance(callee, Partial):
        made = callee.made
        merged = call.with_arguments([*made.arguments[1:], *call.arguments], {**made.keywords, **call.keywords})
        merged.spread = [*made.spread, *call.spread]
        return call_value(m, made.arguments[0], merged)
    assert isinstance(callee, Instance)
    is_module = callee.kind is Kind.MODULE
    method = instances.class_member(m, callee.of, "__call__", call.node, callee)
    if method is None and is_module:
        method = instances.class_member(m, callee.of, "forward", call.node, callee)
    if not isinstance(method, Closure):
        return modules.apply(m, callee, call)
    return modules.run_forward(m, callee, method, call) if is_module else functions.follow(m, method, call)


def _call_inherited(m: Machine, name: str, call: Call) -> Value:
    frame = m.context.frame
    owner = frame.function.owner if frame.function else None
    receiver = frame.receiver
    of = receiver.of if isinstance(receiver, Instance) else receiver
    if isinstance(of, ClassValue) and owner is not None:
        method = instances.class_member(m, of, name, call.node, receiver, after=owner)
        if isinstance(method, Closure):
            return functions.follow(m, method, call)
    if receiver is not None and receiver.kind is Kind.MODULE and name in ("forward", "__call__"):
        return modules.apply(m, receiver, call)
    if receiver is None or name == "__init__":
        return m.unknown(call.node)
    return methods.call(m, receiver, name, call, may_be_attribute=False)


def call_method(m: Machine, base: Value, name: str, call: Call) -> Value:
    holder = plain(base)
    is_own = isinstance(holder, ClassValue) and holder.find(name)
    if name == "load_from_checkpoint" and not is_own and isinstance(holder, ClassValue | Reference):
        return _loaded_from_checkpoint(m, holder, call)
    if isinstance(holder, Reference | Namespace) or is_own:
        return call_value(m, attributes.load(m, holder, name, call.node), call)
    defining = [
        target
        for each in options(holder)
        if isinstance(each, Instance) and each.of.find(name)
        for target in _implementations(m, each, name, call.node)
    ]
    if len(defining) > call_targets.MOST_TARGETS:
        m.reach_limit(call_targets.TOO_MANY_TARGETS, call.node)
    if defining:
        arms = [partial(_call_own_method, m, each, name, call) for each in defining[: call_targets.MOST_TARGETS]]
        return control.either(m, call.node, arms)
    is_guessable = name in m.wanted and name not in _NEVER_GUESSED and m.library.method(name).grad is not False
    if is_guessable and holder.kind in (Kind.UNKNOWN, Kind.MODULE):
        guessed = [each for each in m.wanted[name] if each.owner is not None and _accepts(each, call)]
        closures = [closure for each in guessed if (closure := roots.closure_of(m, each)) is not None]
        if holder.kind is Kind.MODULE:
            closures = [each for each in closures if each.receiver is not None and each.receiver.kind is Kind.MODULE]
        if closures:
            m.context.root.is_guess = True
            modules.hand_over_mode(m, base, closures)
            return control.either(m, call.node, [partial(_call_in_arm, m, each, call) for each in closures])
    method = call_targets.sole_method_of_a_model(m, holder, name, call) if name not in _NEVER_GUESSED else None
    if method is not None and _accepts(method.function, call) and functions.can_follow(m, method, call):
        modules.hand_over_mode(m, base, [method])
        return functions.follow(m, method, call)
    return methods.call(m, base, name, call)


def _loaded_from_checkpoint(m: Machine, of: Value, call: Call) -> Value:
    if isinstance(of, ClassValue) and of.instance_kind is Kind.MODULE:
        return instances.construct(m, of, Call(call.node, m.context, call.time, [], {}, [m.unknown(call.node)]))
    modules.mark_as_module(model := m.unknown(call.node))
    return model


def _implementations(m: Machine, instance: Instance, name: str, node: n.Node) -> list[Instance]:
    """An object that is known only by its annotation is of a subclass, if its own class leaves the method abstract."""
    found = instance.of.find(name)
    is_left_open = found is not None and isinstance(found[1], n.Function) and is_abstract(found[1])
    if not is_left_open or instance.call is not None:
        return [instance]
    if not m.context.root.is_guess and any(each.receiver is instance for each in m.context.frames()):
        return [instance]  # the method that calls it runs again for each subclass
    subclasses = call_targets.subclasses_defining(m, instance.of, [name], node)
    return [instances.typical_instance(m, each) for each in subclasses] or [instance]


def _call_own_method(m: Machine, instance: Instance, name: str, call: Call) -> Value:
    own = Call(call.node, m.context, call.time, call.arguments, call.keywords, call.spread)
    return call_value(m, instances.attribute(m, instance, name, call.node), own)


def _accepts(method: n.Function, call: Call) -> bool:
    parameters = method.parameters[1:]
    if call.spread or any(each.star for each in parameters):
        return True
    named = {each.name for each in parameters[len(call.arguments) :]}
    required = {each.name for each in parameters[len(call.arguments) :] if each.default is None}
    return len(call.arguments) <= len(parameters) and required <= call.keywords.keys() <= named
