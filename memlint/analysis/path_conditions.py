"""Conditions as values, so that a test is known again under another name or spelling."""

from __future__ import annotations

from memlint.analysis.context import Condition
from memlint.analysis.ops import Op
from memlint.analysis.values import Comparison, Constant, Value
from memlint.source import nodes as n

_DEEPEST_TEST = 4
_POSITIVE = {"!=": "==", "is not": "is", "not in": "in"}


def condition_of(test: Value, *, holds: bool) -> Condition:
    while test.op is Op.NOT:
        test, holds = test.inputs[0], not holds
    if isinstance(test, Comparison) and test.operator in _POSITIVE:
        holds = not holds
    return Condition(test, holds)


def are_same_test(one: Value, other: Value, depth: int = 0) -> bool:
    """True if both have one value in any run: they are one object, or the same operation on the same objects."""
    if isinstance(one, Constant) and isinstance(other, Constant):
        return one is other or (depth > 0 and one.value == other.value)
    if one is other:
        return True
    if isinstance(one, Comparison) and isinstance(other, Comparison):
        is_alike = _POSITIVE.get(one.operator, one.operator) == _POSITIVE.get(other.operator, other.operator)
        is_alike &= depth == 0 or one.operator == other.operator
    else:
        is_alike = one.op is other.op and (
            one.op in (Op.NOT, Op.TUPLE, Op.LIST) or _are_same_logic(one.node, other.node)
        )
    if not is_alike or depth > _DEEPEST_TEST or len(one.inputs) != len(other.inputs):
        return False
    return all(are_same_test(*pair, depth + 1) for pair in zip(one.inputs, other.inputs, strict=True))


def contradict(one: Condition | None, other: Condition | None) -> bool:
    return one is not None and other is not None and one.holds != other.holds and are_same_test(one.test, other.test)


def consequences(condition: Condition | None) -> list[Condition]:
    """Itself, and both sides of an `and` that holds or of an `or` that fails."""
    if condition is None:
        return []
    test, holds = condition
    is_split = isinstance(test.node, n.Logical) and test.op is Op.CHOICE and (test.node.operator == "and") == holds
    sides = test.inputs if is_split else ()
    return [condition, *(one for each in sides for one in consequences(condition_of(each, holds=holds)))]


def _are_same_logic(one: n.Node, other: n.Node) -> bool:
    return isinstance(one, n.Logical) and isinstance(other, n.Logical) and one.operator == other.operator
