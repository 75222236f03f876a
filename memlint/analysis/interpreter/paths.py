"""Rules out paths through `if` statements that no run takes, so that a stale value does not flow along them."""

from __future__ import annotations

from memlint.analysis.context import Condition
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.path_conditions import are_same_test
from memlint.analysis.values import Choice, Comparison, Constant, Value
from memlint.source import nodes as n

_MOST_VARIABLES = 300


def follow_earlier_test(m: Machine, condition: Condition) -> None:
    """Where an earlier `if` made the same test, its variables hold what the same arm left in them."""
    frame = m.context.frame
    for cell in frame.cells.values() if len(frame.cells) <= _MOST_VARIABLES else ():
        value = cell.value
        if type(value) is Choice and (earlier := value.condition) is not None:
            is_same_pass = value.context.loop is m.context.loop and value.context.frame is frame
            if is_same_pass and are_same_test(earlier.test, condition.test):
                m.set(cell, value.inputs[earlier.holds != condition.holds])


def ends_a_dispatch(m: Machine, statement: n.If, test: Value) -> bool:
    """The last of `if kind == "a": ... elif kind == "b": ...`, with no `else` that does more than complain."""
    outer = m.context.branch.outer if m.context.branch else None
    if outer is None or outer.condition is None or getattr(outer.node, "orelse", None) != [statement]:
        return False
    subject, earlier = _compared_with_text(test), _compared_with_text(outer.condition.test)
    is_chain = subject is not None and earlier is not None and _may_be_same_setting(subject, earlier)
    return is_chain and not isinstance(statement.body[-1], n.Jump) and all(map(_complains, statement.orelse))


def _may_be_same_setting(one: Value, other: Value) -> bool:
    """Also `name.lower()`, twice."""
    is_same_method = one.call is not None and other.call is not None and one.call.method == other.call.method
    return is_same_method or are_same_test(one, other, 1)


def _compared_with_text(test: Value) -> Value | None:
    is_equality = isinstance(test, Comparison) and test.operator == "=="
    text = test.inputs[-1] if is_equality else None
    return test.inputs[0] if isinstance(text, Constant) and isinstance(text.value, str) else None


def _complains(statement: n.Statement) -> bool:
    name = n.last_name(statement.values[0]) if isinstance(statement, n.Evaluate) else None
    return name is not None and name.endswith(("Error", "Exception", "exit", "print"))
