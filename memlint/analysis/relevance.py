"""What is worth interpreting. Most code cannot hold a finding, and the words in it show that."""

from __future__ import annotations

import re

from memlint.analysis.module import Module
from memlint.source import nodes as n

_DEEP_LEARNING = re.compile(
    r"torch|tensorflow|keras|lightning|transformers|\.backward\(|\.eval\(\)|\.cuda\(|Variable\("
)


def may_have_findings(module: Module) -> bool:
    return _DEEP_LEARNING.search(module.document.text) is not None


def functions_to_run(module: Module) -> list[n.Function]:
    """Callers come first: a function that one of them reaches need not be run on its own."""
    return _after_their_callers([each for each in module.functions if each.name.name != "<lambda>"])


def _after_their_callers(functions: list[n.Function]) -> list[n.Function]:
    callers: dict[str, list[n.Function]] = {}
    for function in functions:
        for word in function.scope.names | function.scope.attributes:
            callers.setdefault(word, []).append(function)
    ordered: dict[n.Function, None] = {}
    entered: set[n.Function] = set()

    def visit(function: n.Function) -> None:
        entered.add(function)
        outer = function.scope.parent.definition if function.scope.parent else None
        name = function.name.name
        before = [] if name.startswith("__") or name == "forward" else callers.get(name, [])
        for caller in [outer, *before] if isinstance(outer, n.Function) and outer in known else before:
            if caller not in entered:
                visit(caller)
        ordered[function] = None

    known = set(functions)
    for function in functions:
        if function not in entered:
            visit(function)
    return list(ordered)
