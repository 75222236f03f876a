"""Executes statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from memlint.analysis.classes import ClassValue
from memlint.analysis.context import Grad
from memlint.analysis.events import Call
from memlint.analysis.interpreter import attributes, control, expressions, functions, grad_mode, instances, items, names
from memlint.analysis.interpreter.machine import Flow, Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Closure,
    Constant,
    Container,
    GradScope,
    Instance,
    Link,
    Value,
    options,
    plain,
)
from memlint.models.schema import Kind
from memlint.source import nodes as n


def execute_block(m: Machine, block: list[n.Statement]) -> Flow:
    m.fuel -= len(block)
    for statement in block:
        flow = _EXECUTORS[type(statement)](m, statement)
        if flow is not None and flow is not Flow.NEXT:
            return flow
    return Flow.NEXT


def execute(m: Machine, statement: n.Statement) -> None:
    execute_block(m, [statement])


def assign(m: Machine, target: n.Expression, value: Value) -> None:
    if isinstance(target, n.Name):
        names.store(m, target, value)
    elif isinstance(target, n.Attribute):
        attributes.store(m, expressions.evaluate(m, target.base), target.name, value, target)
    elif isinstance(target, n.Subscript):
        items.store(m, expressions.evaluate(m, target.base), expressions.evaluate(m, target.index), value, target)
    elif isinstance(target, n.Display):
        count = len(target.elements)
        star = next((index for index, each in enumerate(target.elements) if isinstance(each, n.Starred)), count)
        value = _of_length(m, value, count, target) if star == count else value
        parts = [
            items.copy_of(m, "list", value, each)
            if index == star
            else items.part(m, value, index if index < star else index - count, each)
            for index, each in enumerate(target.elements)
        ]
        for each, part in zip(target.elements, parts, strict=True):
            assign(m, each.value if isinstance(each, n.Starred) else each, part)


def _of_length(m: Machine, value: Value, count: int, target: n.Node) -> Value:
    """Unpacking raises for a sequence of another length, so the value is none of those."""
    found = options(value) if isinstance(value, Choice) and value.op is Op.CHOICE else [value]
    fitting = [each for each in found if not isinstance(each, Container) or each.length in (None, count)]
    if not fitting and value.op is Op.TUPLE:
        return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (value,), target)
    return m.join(fitting, target) if 0 < len(fitting) < len(found) else value


def _evaluate(m: Machine, statement: n.Evaluate) -> None:
    for node in statement.values:
        value = expressions.evaluate(m, node)
        if isinstance(value, GradScope) and value.made_by == "torch.set_grad_enabled":
            m.switch_grad(value.mode)


def _assign(m: Machine, statement: n.Assign) -> None:
    if statement.value is None:
        return
    value = expressions.evaluate(m, statement.value)
    if statement.annotation is not None:
        functions.apply_annotation(m, value, statement.annotation)
    for target in statement.targets:
        assign(m, target, value)


def _augmented(m: Machine, statement: n.AugmentedAssign) -> None:
    target = statement.target
    if isinstance(target, n.Name):
        current = names.load(m, target)
    elif isinstance(target, n.Attribute):
        base = expressions.evaluate(m, target.base)
        current = attributes.load(m, base, target.name, target)
    elif isinstance(target, n.Subscript):
        base, index = expressions.evaluate(m, target.base), expressions.evaluate(m, target.index)
        current = items.load(m, base, index, target)
    else:
        return
    operand = expressions.evaluate(m, statement.value)
    is_list = any(each.op in (Op.LIST, Op.DEQUE) for each in (*options(current), plain(operand)))
    if statement.operator == "+" and is_list and not isinstance(plain(current), Constant):
        items.append(m, current, items.element(m, operand, statement.value), statement, target)
        return
    if statement.operator == "+" and plain(current).op is Op.DICT:
        return  # it raises
    adder = next(filter(None, (_own_method(m, current, each, statement) for each in ("__iadd__", "__add__"))), None)
    if statement.operator == "+" and adder is not None:
        result = functions.follow(m, adder, Call(statement, m.context, m.tick(), [operand], {}, []))
    else:
        result = expressions.arithmetic(m, current, statement.operator, operand, statement)
    if isinstance(target, n.Name):
        names.store(m, target, result)
    elif isinstance(target, n.Attribute):
        attributes.store(m, base, target.name, result, target)
    else:
        items.store(m, base, index, result, target)


def _own_method(m: Machine, value: Value, name: str, node: n.Node) -> Closure | None:
    holder = next((each for each in options(value) if isinstance(each, Instance)), None)
    found = None if holder is None else instances.class_member(m, holder.of, name, node, holder)
    return found if isinstance(found, Closure) else None


def _delete(m: Machine, statement: n.Delete) -> None:
    targets = statement.target.elements if isinstance(statement.target, n.Display) else [statement.target]
    for target in targets:
        if isinstance(target, n.Subscript):
            items.remove(m, expressions.evaluate(m, target.base), expressions.evaluate(m, target.index), target)
        else:
            m.touch(m.trace.removals, expressions.evaluate(m, target), target)
            assign(m, target, m.unknown(target, Op.DELETED))


def _jump(m: Machine, statement: n.Jump) -> Flow:
    if statement.keyword == "return":
        value = expressions.evaluate(m, statement.value) if statement.value else m.constant(None, statement)
        m.context.frame.returns.append(value)
    return Flow[statement.keyword.upper()]


def _import(m: Machine, statement: n.Import) -> None:
    # Imports are resolved when a name is first used, so that unused ones open no file.
    for alias in statement.aliases:
        if (cell := m.context.frame.cells.get(alias.binds)) is not None:
            m.set(cell, m.unbound)


def _with(m: Machine, statement: n.With) -> Flow:
    grad_before: Grad | None = None
    entered_in = m.context.grad
    exits: list[tuple[Closure, n.Expression]] = []
    for node, target in statement.items:
        manager = expressions.evaluate(m, node)
        if (mode := grad_mode.inside(m, manager, node)) is not None:
            grad_before = entered_in
            m.switch_grad(mode)
        if (leave := _own_method(m, manager, "__exit__", node)) is not None:
            exits.append((leave, node))
        if target is not None:
            is_generator = isinstance(manager, Container) and manager.shape == "iterator"
            assign(m, target, items.element(m, manager, node) if is_generator else manager)
    flow = execute_block(m, statement.body)
    for leave, node in reversed(exits):
        functions.follow(m, leave, Call(node, m.context, m.tick(), [], {}, [m.unknown(node)]))
    if grad_before is not None or any(n.last_name(node) == "ExitStack" for node, _ in statement.items):
        m.switch_grad(entered_in)
    return flow


def _function(m: Machine, statement: n.Function) -> None:
    for default in (each.default for each in statement.parameters):
        if isinstance(default, n.Call) and n.last_name(default) == "Depends":  # it registers a function
            expressions.evaluate(m, default)
    closure = m.latest_definitions[statement] = Closure(statement, m.context.frame, m.context)
    names.store(m, statement.name, closure)


def _class(m: Machine, statement: n.Class) -> None:
    context = m.context

    def bases() -> list[Value]:
        with m.back_in(context):
            generics = [each.base if isinstance(each, n.Subscript) else each for each in statement.bases]
            return [options(expressions.evaluate(m, each))[0] for each in generics]

    value = m.latest_definitions[statement] = ClassValue(statement, context, m.library, bases)
    names.store(m, statement.name, value)


_EXECUTORS: dict[type, Callable[[Machine, Any], Flow | None]] = {
    n.Statement: lambda m, statement: None,
    n.Evaluate: _evaluate,
    n.Assign: _assign,
    n.AugmentedAssign: _augmented,
    n.Delete: _delete,
    n.Jump: _jump,
    n.Import: _import,
    n.If: lambda m, statement: control.execute_if(m, statement),
    n.Repeat: lambda m, statement: control.execute_loop(m, statement),
    n.With: _with,
    n.Try: lambda m, statement: control.execute_try(m, statement),
    n.Match: lambda m, statement: control.execute_match(m, statement),
    n.Function: _function,
    n.Class: _class,
}
