"""Whether the code that a script did not get to may use the GPU."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any

from .. import places
from .reading import names_in, only_reports

_DEVICE_WORDS = frozenset({"cuda", "to", "device", "backward", "fit", "generate"})
_HARMLESS_METHODS = frozenset(
    {"eval", "cpu", "load_state_dict", "destroy_process_group", "finish", "step", "barrier", "zero_grad", "empty_cache"}
)
_DEVICE_USERS = (
    "torch.nn.modules.module.Module",
    "torch.utils.data.dataloader.DataLoader",
    "keras.src.layers.layer.Layer",
)
later_cells: list[str] = []
"""Of a notebook: those after the one that is running."""


def may_use_device(stack: list[tuple[FrameType, int]], *, with_own_line: bool) -> bool:
    """`stack` has the line at which each frame stood, the outermost first."""
    users = [(frame, line) for frame, line in stack if places.is_users(frame.f_code.co_filename)]
    for frame, line in users:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
        statements = _after(tree, line, with_own_line=with_own_line and frame is users[-1][0])
        if any(is_work(each, places.variables_in_scope(frame)) for each in statements):
            return True
        if with_own_line and frame is users[-1][0] and any(next(_calls(each), None) for each in statements[:1]):
            inside = [each for each, _ in stack[stack.index((frame, line)) + 1 :]]
            if any(map(_has_a_model, inside)):  # one call may do the whole job
                return True
    try:
        later = [each for cell in later_cells for each in ast.parse(cell).body]
    except SyntaxError:
        return True
    return any(is_work(each, vars(sys.modules["__main__"])) for each in later)


def _has_a_model(frame: FrameType) -> bool:
    return any(_uses_device(type(each)) for each in places.variables_of(frame).values())


def _after(node: ast.AST, line: int, *, with_own_line: bool) -> list[ast.stmt]:
    """The statements of its function that would run after this line, with the loops around it."""
    for block in (getattr(node, each, None) for each in ("body", "orelse", "finalbody", "handlers")):
        for position, each in enumerate(block if isinstance(block, list) else ()):
            if each.lineno <= line <= each.end_lineno:
                rest = [other for other in block[position + 1 :] if isinstance(other, ast.stmt)]  # type: ignore[index]
                is_in_function = any(
                    isinstance(inner, ast.FunctionDef) and inner.lineno <= line <= (inner.end_lineno or 0)
                    for inner in ast.walk(each)
                )
                is_repeated = isinstance(each, ast.For | ast.While) or (with_own_line and not hasattr(each, "body"))
                inside = _after(each, line, with_own_line=with_own_line)
                return inside if is_in_function else [*inside, *[each] * is_repeated, *rest]
    return []


def is_work(statement: ast.AST, variables: dict[str, Any]) -> bool:
    if isinstance(statement, ast.FunctionDef):
        return not _DEVICE_WORDS.isdisjoint(names_in(statement))
    return any(_reaches_device(names_in(each), variables, set()) for each in _calls(statement))


def _calls(statement: ast.AST) -> Iterator[ast.Call]:
    for each in ast.walk(statement):
        if isinstance(each, ast.Call) and not (
            only_reports(each) or getattr(each.func, "attr", "") in _HARMLESS_METHODS
        ):
            yield each


def _reaches_device(names: frozenset[str], variables: dict[str, Any], seen: set[int]) -> bool:
    if not _DEVICE_WORDS.isdisjoint(names):
        return True
    for value in (variables[each] for each in names if each in variables and id(variables[each]) not in seen):
        seen.add(id(value))
        if isinstance(value, FunctionType) and places.is_users(value.__code__.co_filename):
            texts = (each for each in value.__code__.co_consts if each == "cuda")
            if _reaches_device(frozenset([*value.__code__.co_names, *texts]), value.__globals__, seen):
                return True
        elif isinstance(value, type):
            if _uses_device(value):
                return True
        elif any(_uses_device(type(each)) for each in (value, *getattr(value, "__dict__", {}).values())):
            return True
    return False


def _uses_device(kind: type) -> bool:
    return any(f"{each.__module__}.{each.__name__}" in _DEVICE_USERS for each in type.__getattribute__(kind, "__mro__"))
