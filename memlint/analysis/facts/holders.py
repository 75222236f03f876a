"""Which variables and attributes hold a model at a given time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memlint.analysis.context import Context, Frame
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Carried,
    Cell,
    Choice,
    Container,
    Instance,
    Value,
    Write,
    all_inputs,
    identities,
    identity,
    literal,
    nearby,
)
from memlint.models.schema import Kind, Tag


class Release(NamedTuple):
    """`del name`, or `name = None`."""

    cell: Cell
    write: Write
    released: Value


def cells_in_reach(context: Context) -> Iterator[Cell]:
    """The variables of the calls under way and of the scopes around them, and the attributes of `self`."""
    frames = list(context.frames())
    for frame in frames:
        frames += [frame.enclosing] if frame.enclosing is not None and frame.enclosing not in frames else []
    for frame in frames:
        yield from frame.cells.values()
    for receiver in dict.fromkeys(each.receiver for each in frames if isinstance(each.receiver, Instance)):
        yield from (receiver.cells or {}).values()


def value_before(cell: Cell, time: int) -> Value | None:
    """What the last assignment before that time left, or else the argument."""
    if (write := next((each for each in reversed(cell.writes) if each.time < time), None)) is not None:
        return write.value
    frame = cell.holder
    if not isinstance(frame, Frame) or frame.function is None:
        return None
    return dict(zip((each.name for each in frame.function.parameters), frame.arguments, strict=False)).get(
        str(cell.key)
    )


def releases_of(cell: Cell) -> Iterator[Release]:
    for write in cell.writes:
        is_release = write.value.op is Op.DELETED or literal(write.value) is None
        if is_release and (released := value_before(cell, write.time)) is not None:
            yield Release(cell, write, released)


def models_in(value: Value) -> list[Value]:
    """The models and pipelines that stay alive for as long as it does."""
    found = (one for each in nearby([value], _held) for one in identities(each))
    return [each for each in dict.fromkeys(found) if is_model(each) and not isinstance(each, Choice)]


def is_model(value: Value) -> bool:
    return value.kind is Kind.MODULE or Tag.LOADS_MODEL in value.model.tags


def _held(value: Value) -> Sequence[Value]:
    if identity(value) is not value:
        return [identity(value)]
    if isinstance(value, Container) and value.shape == "dict":  # an entry may have been deleted
        return [*(each.value for each in (value.cells or {}).values()), *filter(None, [value.rest])]
    if isinstance(value, Container | Choice | Carried):
        return all_inputs(value)
    if value.op is Op.WEIGHTS:
        return [value.owner] if value.owner is not None else ()
    if value.call is not None and value.call.name == "copy.deepcopy":
        return ()
    if isinstance(value, Instance):
        if value.kind is Kind.MODULE or value.of.outside_bases:  # its constructor may not have been followed
            return value.call.values if value.call else ()
        return [each.value for each in (value.cells or {}).values() if each.writes]
    is_wrapper = value.kind in (Kind.OPTIMIZER, Kind.MODULE) or not value.model.tags.isdisjoint(_HOLDING)
    is_passed_on = value.op is Op.ELEMENT or value.made_by in ("filter", "itertools.chain")
    return value.inputs if (is_wrapper and value.op is Op.LIBRARY) or is_passed_on else ()


_HOLDING = (Tag.HOLDS_ARGUMENTS, Tag.LOADS_MODEL)
