"""Whether a variable would do as well with a Python number in place of a scalar tensor."""

from __future__ import annotations

from functools import lru_cache

from memlint.analysis.module import Module
from memlint.knowledge import libraries, words
from memlint.source import nodes as n

_TAKE_NUMBERS = words("print float int str format") | libraries.REPORTING_METHODS - words(
    "add_image add_images add_histogram"
)
_TAKE_LISTS = words("print len plot")
_PICK_FROM_LISTS = words("sum min max")


@lru_cache(maxsize=1)  # one total often has many findings
def takes_only_numbers(module: Module, scope: n.Scope, name: str, *, is_list: bool) -> bool:
    """Every read of the variable prints, logs or compares it, perhaps after some arithmetic."""
    if name in module.shared_variables or any(name in each.names for each in list(scope.walk())[1:]):
        return False
    body = scope.definition.body if scope.definition else module.tree.body
    parents = {child: node for statement in body for node in n.descendants(statement) for child in n.children(node)}
    reads = [each for each in parents if isinstance(each, n.Name) and each.name == name]
    return all(_is_harmless(each, name, parents, is_list) for each in reads)


def _is_harmless(node: n.Node, name: str, parents: dict[n.Node, n.Node], is_list: bool) -> bool:
    parent = parents[node]
    if isinstance(parent, n.Assign | n.AugmentedAssign):
        targets = parent.targets if isinstance(parent, n.Assign) else [parent.target]
        return node in targets or all(isinstance(each, n.Name) and each.name == name for each in targets)
    if isinstance(parent, n.Display) and isinstance(above := parents.get(parent), n.Assign) and parent in above.targets:
        return True
    callee = n.last_name(parents[parent]) if isinstance(parent, n.Argument) else ""  # type: ignore[arg-type]
    if is_list:
        if isinstance(parent, n.Attribute):
            return parent.name in ("append", "clear")
        picked = parents[parent] if callee in _PICK_FROM_LISTS and isinstance(parents[parent].callee, n.Name) else None  # type: ignore[attr-defined]
        if isinstance(parent, n.Subscript) and parent.base is node:
            return _is_harmless(parent, name, parents, isinstance(parent.index, n.Slice))
        return callee in _TAKE_LISTS or (picked is not None and _is_harmless(picked, name, parents, False))
    if isinstance(parent, n.Binary):
        is_formatted = parent.operator == "%" and isinstance(parent.left, n.Literal)
        return is_formatted or (parent.operator in "+-*/" and _is_harmless(parent, name, parents, False))
    if isinstance(parent, n.Display):
        return isinstance(above := parents[parent], n.Binary) and above.operator == "%"
    is_builtin_or_logger = callee in _TAKE_NUMBERS and callee not in ("log", "log_dict")
    return (
        is_builtin_or_logger
        or isinstance(parent, n.Template)
        or (isinstance(parent, n.Comparison) and isinstance(parents[parent], n.If | n.Repeat))
    )
