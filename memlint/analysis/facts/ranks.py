"""How many processes a distributed job has."""

from __future__ import annotations

from memlint.analysis.context import Frame
from memlint.analysis.events import Call
from memlint.analysis.values import literal
from memlint.source import nodes as n


def has_one_rank(set_up: Call) -> bool:
    """Its `world_size` is 1, as an argument or as the `WORLD_SIZE` that the code itself sets."""
    if (given := set_up.keywords.get("world_size")) is not None:
        return literal(given) == 1
    frames = (each for each in set_up.context.frames() if each.module.document.matches("WORLD_SIZE"))
    sizes = [size for frame in frames for size in _sizes_set_in(frame)]
    return bool(sizes) and all(each in (1, "1") for each in sizes)


def _sizes_set_in(frame: Frame) -> list[object]:
    body = frame.function.body if frame.function else frame.module.tree.body
    own = (each for each in body if not isinstance(each, n.Function | n.Class))
    sizes = []
    for node in (each for statement in own for each in n.descendants(statement) if isinstance(each, n.Assign)):
        key = node.targets[0].index if isinstance(node.targets[0], n.Subscript) else None
        if isinstance(key, n.Literal) and key.value == "WORLD_SIZE" and (value := node.value) is not None:
            if isinstance(value, n.Call) and n.last_name(value) == "str" and value.arguments:
                value = value.arguments[0].value
            cell = frame.cells.get(value.name) if isinstance(value, n.Name) else None
            sizes.append(value.value if isinstance(value, n.Literal) else cell and literal(cell.value))
    return sizes
