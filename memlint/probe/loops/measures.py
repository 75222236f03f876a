"""How large a sample or a batch is, whatever it is made of."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

SAVED_BY_SKIMMING = 0.98
"""Of the work on an element that was given no value. The script may still compute with it."""
_DEEPEST = 4
_MOST_FIELDS = 16


def extents(item: Any, depth: int = 0) -> Iterator[int]:
    """The size of each of its fields, in an order that is the same for all samples of a data set."""
    kind = type(item)
    if kind in (int, float, bool) or item is None or depth > _DEEPEST:
        return
    if kind in (str, bytes):
        yield len(item)
    elif isinstance(shape := getattr(item, "shape", None), tuple) and all(type(each) is int for each in shape):
        yield math.prod(shape)
        yield from shape[-2:] if len(shape) > 1 else ()  # padding takes the largest of each side
    elif kind.__module__.startswith("PIL."):
        yield from (math.prod(item.size), *item.size)
    elif isinstance(item, Mapping | tuple | list):
        parts = list(item.values()) if isinstance(item, Mapping) else item
        if not parts or type(parts[0]) is type(parts[-1]) in (int, float) or len(parts) > _MOST_FIELDS:
            yield len(parts) * max(1, size_of(parts[0], depth + 1) if parts else 0)
        if len(parts) <= _MOST_FIELDS:
            for part in parts:
                yield from extents(part, depth + 1)
    elif kind.__module__.startswith("torch_geometric."):
        yield from extents(item.to_dict(), depth + 1)
    elif hasattr(kind, "__dataclass_fields__") or kind.__name__ == "SimpleNamespace":
        yield from extents(getattr(item, "__dict__", None), depth + 1)


def size_of(item: Any, depth: int = 0) -> int:
    return sum(extents(item, depth))


def numbers_in(sample: Any) -> list[int]:
    """Of a sample that only describes its data, such as by a duration, for the collate function to make."""
    values = list(sample.values()) if isinstance(sample, dict) else sample if type(sample) is tuple else [sample]
    is_description = all(type(each) in (int, float, str) for each in values)
    return [round(each * 100) for each in values if is_description and type(each) is not str and abs(each) < 2**40]
