"""The worst batch for a loop that picks its rows out of lists, by whatever index or chance."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, FunctionType, MethodType
from typing import Any

from .. import places
from .measures import size_of

_FEWEST_ROWS, _MOST_ROWS = 8, 2_000_000


@contextmanager
def longest_rows(names: frozenset[str], frame: FrameType) -> Iterator[bool]:
    """While it lasts, each list of uneven rows that the loop mentions holds only its longest. True if there is one."""
    user = next((each for each in places.frames(frame) if places.is_users(each.f_code.co_filename)), None)
    by_length: dict[int, list[list[Any]]] = {}
    for each in _mentioned_lists(set(names), places.variables_in_scope(user) if user else {}):
        by_length.setdefault(len(each), []).append(each)
    originals = []
    for columns in by_length.values():  # lists of one length are columns of one table, such as texts and labels
        if (row := _longest_row(columns)) is not None:
            originals += [(each, each[:]) for each in columns]
            for each in columns:
                each[:] = [each[row]] * len(each)
    try:
        yield bool(originals)
    finally:
        for each, original in originals:
            each[: len(original)] = original


def _longest_row(columns: list[list[Any]]) -> int | None:
    sizes = [sum(map(size_of, row)) for row in zip(*columns, strict=True)]
    if not any(sizes) and all(type(each) is int for each in columns[0]):  # perhaps the lengths themselves
        sizes = columns[0] if max(columns[0]) > 3 * statistics.median(columns[0]) > 3 else sizes
    return sizes.index(max(sizes)) if max(sizes) > min(sizes) else None


def _mentioned_lists(names: set[str], variables: dict[str, Any]) -> Iterator[list[Any]]:
    """Through the user's functions and objects, by the names that their code uses."""
    pending, seen = [variables[each] for each in sorted(names) if each in variables], set()
    for value in pending:
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        if kind is list and _FEWEST_ROWS <= len(value) <= _MOST_ROWS:
            yield from [value] * (not getattr(value[0], "requires_grad", False))  # weights are no rows
        elif kind is dict and len(value) < _FEWEST_ROWS:
            pending += value.values()
        elif kind is MethodType:
            pending += [value.__func__, value.__self__]
        elif kind is FunctionType and places.is_users(value.__code__.co_filename):
            codes = [value.__code__, *(each for each in value.__code__.co_consts if hasattr(each, "co_names"))]
            names.update(used := sorted({name for each in codes for name in each.co_names}))
            pending += [value.__globals__[each] for each in used if each in value.__globals__]
        elif places.is_users_module(kind.__module__):
            methods = [each for name, each in vars(kind).items() if name in names or name == "__getitem__"]
            for each in methods:
                names.update(getattr(getattr(each, "__code__", None), "co_names", ()))
            pending += [*methods, *(each for name, each in getattr(value, "__dict__", {}).items() if name in names)]
