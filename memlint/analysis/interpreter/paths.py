"""Rules out paths through `if` statements that no run takes, so that a stale value does not flow along them."""

from __future__ import annotations

import re

from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.values import Choice
from memlint.source import nodes as n

_SETTING = re.compile(r"""[\w.\s=!<>'"\[\]-]+""")
"""A test without a call."""
_MOST_VARIABLES = 300
_FARTHEST_REPETITION = 20_000
"""Characters."""


def follow_earlier_test(m: Machine, statement: n.If, arm: int) -> None:
    """Where an earlier `if` tested the same setting, its variables hold what the same arm left in them."""
    frame = m.context.frame
    if len(frame.cells) > _MOST_VARIABLES or not _SETTING.fullmatch(test := _text(m, statement)):
        return
    for cell in frame.cells.values():
        value = cell.value
        if type(value) is not Choice or type(value.node) is not n.If or len(value.inputs) != 2:
            continue
        is_same_pass = value.context.loop is m.context.loop and value.context.frame is frame
        if is_same_pass and _text(m, value.node) == test and _holds_still(m, value.node, statement):
            m.set(cell, value.inputs[arm])


def _text(m: Machine, statement: n.If) -> str:
    return m.context.frame.module.text(statement.test).removeprefix("(").removesuffix(")").strip()


def _holds_still(m: Machine, earlier: n.If, later: n.If) -> bool:
    """Nothing between the two assigns to a word of the test."""
    if not 0 < later.start - earlier.start < _FARTHEST_REPETITION:
        return False
    module = m.context.frame.module
    words = "|".join(re.findall(r"[^\W\d]\w*", module.text(later.test)))
    between = module.document.text[earlier.test.end : later.start]
    return not re.search(rf"(?m)^[ \t]*[\w., ()\[\]]*\b(?:{words})\b[\w, )]*[-+*/|&]?=(?!=)", between)


def ends_a_dispatch(m: Machine, statement: n.If) -> bool:
    """The last of `if kind == "a": ... elif kind == "b": ...`, with no `else` that does more than complain."""
    outer = m.context.branch.outer if m.context.branch else None
    if outer is None or not isinstance(outer.node, n.If) or outer.node.orelse != [statement]:
        return False
    subject = _compared_with_text(m, statement.test)
    is_chain = subject is not None and subject == _compared_with_text(m, outer.node.test)
    return is_chain and not isinstance(statement.body[-1], n.Jump) and all(map(_complains, statement.orelse))


def _compared_with_text(m: Machine, test: n.Expression) -> str | None:
    if not isinstance(test, n.Comparison) or test.operator != "==" or not isinstance(test.operands[-1], n.Literal):
        return None
    return m.context.frame.module.text(test.operands[0]) if isinstance(test.operands[-1].value, str) else None


def _complains(statement: n.Statement) -> bool:
    name = n.last_name(statement.values[0]) if isinstance(statement, n.Evaluate) else None
    return name is not None and name.endswith(("Error", "Exception", "exit", "print"))
