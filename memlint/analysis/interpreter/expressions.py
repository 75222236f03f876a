"""Evaluates expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from memlint.analysis.interpreter import attributes, calls, conditions, control, items, names, statements
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import Closure, Comparison, Constant, Container, GradScope, Link, Value, Write, plain
from memlint.models.schema import Kind
from memlint.source import nodes as n

_FOLDED: dict[str, Callable[[Any, Any], object]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "/": operator.truediv,
}
_DIFFERENTIABLE = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "@": "matmul"}
_LARGEST_FOLDED = 10**12
_LONGEST_FOLDED = 200


def evaluate(m: Machine, node: n.Expression) -> Value:
    value = _EVALUATORS[type(node)](m, node)
    if node in m.watched:
        m.touch(m.trace.observed, value, node)
    return value


def arithmetic(m: Machine, left: Value, symbol: str, right: Value, node: n.Node) -> Value:
    if isinstance(left, Constant) and isinstance(right, Constant) and (folded := _fold(left, symbol, right)):
        return Constant(folded[0], node, m.context, is_sure=left.is_sure and right.is_sure)
    if Kind.CONTAINER in (plain(left).kind, plain(right).kind):
        return items.combined(m, left, right, node)
    if (left.kind is Kind.PLAIN and right.kind is Kind.PLAIN) or _is_text(left) or _is_text(right):
        return m.plain_value(node, _DIFFERENTIABLE.get(symbol, Op.PLAIN), (left, right))
    kinds = left.kind, right.kind
    # A NumPy scalar times a model's output is a tensor.
    may_be_output = any(
        each.kind is Kind.UNKNOWN and each.link in (Link.APPLIED, Link.COMPUTED) for each in (left, right)
    )
    is_array = Kind.ARRAY in kinds and not may_be_output
    kind = Kind.TENSOR if Kind.TENSOR in kinds else Kind.ARRAY if is_array else Kind.UNKNOWN
    if symbol not in _DIFFERENTIABLE:
        return m.make(kind, Link.OPAQUE if symbol in ("%", "//") else Link.CUT, Op.MASK, (left, right), node)
    return m.make(kind, Link.COMPUTED, _DIFFERENTIABLE[symbol], (left, right), node)


def _is_text(value: Value) -> bool:
    return value.op is Op.TEXT or (isinstance(value, Constant) and isinstance(value.value, str))


def _fold(left: Constant, symbol: str, right: Constant) -> tuple[object] | None:
    a, b = left.value, right.value
    if isinstance(a, str) and isinstance(b, str):
        return (a + b,) if symbol == "+" and len(a + b) < _LONGEST_FOLDED else None
    if isinstance(a, int | float) and isinstance(b, int | float) and symbol in _FOLDED:
        is_tame = abs(a) < _LARGEST_FOLDED and abs(b) < _LARGEST_FOLDED and (b or symbol in "+-*")
        return (_FOLDED[symbol](a, b),) if is_tame else None
    return None


def _literal(m: Machine, node: n.Literal) -> Value:
    return Constant(node.value, node, m.context)


def _template(m: Machine, node: n.Template) -> Value:
    parts = [evaluate(m, part) for part in node.parts]
    texts = [each.value for each in parts if isinstance(each, Constant) and isinstance(each.value, str)]
    if len(texts) == len(parts) and sum(map(len, texts)) < _LONGEST_FOLDED:
        return Constant("".join(texts), node, m.context, is_sure=False)
    return m.plain_value(node, Op.TEXT, parts)


def _attribute(m: Machine, node: n.Attribute) -> Value:
    return attributes.load(m, evaluate(m, node.base), node.name, node)


def _subscript(m: Machine, node: n.Subscript) -> Value:
    return items.load(m, evaluate(m, node.base), evaluate(m, node.index), node)


def _slice(m: Machine, node: n.Slice) -> Value:
    bounds = [evaluate(m, each) if each else m.constant(None, node) for each in (node.lower, node.upper, node.step)]
    return m.plain_value(node, Op.SLICE, bounds)


def _binary(m: Machine, node: n.Binary) -> Value:
    return arithmetic(m, evaluate(m, node.left), node.operator, evaluate(m, node.right), node)


def _logical(m: Machine, node: n.Logical) -> Value:
    left = evaluate(m, node.left)
    left_is = True if isinstance(left, GradScope) else conditions.truth(left)
    decides = node.operator == "or"
    if left_is is decides:
        return left
    right = evaluate(m, node.right)
    if left_is is not None or isinstance(right, GradScope) or conditions.truth(right) is decides is False:
        return right
    return m.join([left, right], node)


def _unary(m: Machine, node: n.Unary) -> Value:
    operand = evaluate(m, node.operand)
    if node.operator == "not":
        known = conditions.truth(operand)
        return m.plain_value(node, Op.NOT, (operand,)) if known is None else m.constant(not known, node)
    if node.operator == "await" and operand.call is not None and operand.call.node is node.operand:
        operand.call.is_awaited = True
    if node.operator in ("await", "+"):
        return operand
    if node.operator == "~" or operand.kind is Kind.PLAIN:
        return m.make(operand.kind, Link.CUT, Op.MASK, (operand,), node)
    return m.make(operand.kind, Link.COMPUTED, "neg", (operand,), node)


def _comparison(m: Machine, node: n.Comparison) -> Value:
    operands = [evaluate(m, each) for each in node.operands]
    known = conditions.compare(operands[0], node.operator, operands[1]) if len(operands) == 2 else None
    if known is not None:
        return m.constant(known, node)
    is_plain = node.operator[0].isalpha() or all(each.kind is Kind.PLAIN for each in operands)
    result = Comparison(Kind.PLAIN if is_plain else Kind.UNKNOWN, node.operator, operands, node, m.context)
    m.trace.cut_values.append(result)
    return result


def _conditional(m: Machine, node: n.Conditional) -> Value:
    known = conditions.truth(test := evaluate(m, node.test))
    if known is not None:
        return evaluate(m, node.body if known else node.orelse)
    arms: list[Callable[[], Value]] = [lambda: evaluate(m, node.body), lambda: evaluate(m, node.orelse)]
    if (tested := conditions.tested_for_none(control.as_written(m, node.test, test))) is not None:
        name, is_none = tested
        if n.dotted_name(arm := node.body if is_none else node.orelse) == name:
            arms[not is_none] = partial(m.constant, None, arm)
    if isinstance(node.orelse, n.Name) and (others := conditions.failing(test, node.orelse.name)) is not None:
        arms[1] = lambda: m.join(others, node.orelse)
    return control.either(m, node, arms)


def _display(m: Machine, node: n.Display) -> Value:
    values: list[Value] = []
    spread: list[Value] = []
    for element in node.elements:
        if isinstance(element, n.Starred):
            spread.append(items.element(m, evaluate(m, element.value), element))
        else:
            (spread if spread else values).append(evaluate(m, element))
    container = items.sequence(m, node.shape, values, node)
    for value in spread:
        items.add(m, container, value)
    return container


def _dict(m: Machine, node: n.DictDisplay) -> Value:
    container = m.container("dict", node)
    for key_node, value_node in node.entries:
        key = evaluate(m, key_node) if key_node else None
        value = evaluate(m, value_node)
        if key is None:
            items.merge(m, container, value, node)
        elif isinstance(key, Constant):
            items.put(m, container, key.value, value, value_node)
        else:
            items.add(m, container, value)
    return container


def _starred(m: Machine, node: n.Starred) -> Value:
    return evaluate(m, node.value)


def _walrus(m: Machine, node: n.Walrus) -> Value:
    value = evaluate(m, node.value)
    statements.assign(m, node.target, value)
    return value


def _yield(m: Machine, node: n.Yield) -> Value:
    value = evaluate(m, node.value) if node.value else m.constant(None, node)
    generator: Container | None = m.context.frame.yielded
    if generator is not None:
        items.add(m, generator, items.element(m, value, node) if node.delegates else value)
        generator.grad_at_yield = m.context.grad
        if not node.delegates:
            generator.yields = [*generator.yields, Write(items.snapshot(m, value), node, m.context, m.tick())]
    return m.unknown(node)


def _lambda(m: Machine, node: n.Lambda) -> Value:
    closure = m.latest_definitions[node.function] = Closure(node.function, m.context.frame, m.context)
    return closure


_EVALUATORS: dict[type, Callable[[Machine, Any], Value]] = {
    n.Name: lambda m, node: names.load(m, node),
    n.Literal: _literal,
    n.Template: _template,
    n.Attribute: _attribute,
    n.Subscript: _subscript,
    n.Slice: _slice,
    n.Call: lambda m, node: calls.evaluate(m, node),
    n.Binary: _binary,
    n.Logical: _logical,
    n.Unary: _unary,
    n.Comparison: _comparison,
    n.Conditional: _conditional,
    n.Display: _display,
    n.DictDisplay: _dict,
    n.Starred: _starred,
    n.Comprehension: lambda m, node: control.comprehension(m, node),
    n.Walrus: _walrus,
    n.Yield: _yield,
    n.Lambda: _lambda,
}
