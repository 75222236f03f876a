"""Reads and writes attributes."""

from __future__ import annotations

from collections.abc import Hashable

from memlint.analysis.classes import ClassValue
from memlint.analysis.events import Insert, Insertion
from memlint.analysis.interpreter import conditions, instances, items, names, tensors
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Constant,
    Container,
    GradScope,
    Instance,
    Item,
    Link,
    Namespace,
    Reference,
    Value,
    identities,
    identity,
    options,
    plain,
)
from memlint.models import operations
from memlint.models.schema import Kind, Tag
from memlint.source import nodes as n

_LIBRARY_SWITCHES = frozenset({"grad", "requires_grad", "data"})


def load(m: Machine, base: Value, name: str, node: n.Node) -> Value:
    if isinstance(base, Reference):
        return Reference(m.library.member(base.name, name), node, m.context)
    holder = plain(base)
    if isinstance(holder, Instance):
        return instances.attribute(m, holder, name, node)
    if isinstance(holder, Namespace):
        return names.member_of(m, holder, name, node)
    if isinstance(holder, ClassValue):
        return instances.class_member(m, holder, name, node, None) or m.unknown(node)
    if isinstance(holder, Choice) and (objects := _known_objects(holder)):
        return m.join([load(m, each, name, node) for each in objects], node)
    if isinstance(holder, Container) and holder.cells and Item(name) in holder.cells:
        return m.read(holder.cells[Item(name)])  # named tuples, and dicts that allow attribute access
    if (of_tensor := _tensor_attribute(m, base, name, node)) is not None:
        return of_tensor
    if name == "module" and identity(holder).kind is Kind.MODULE:
        return holder
    return opaque_part(m, _holder_for(base), name, node)


def _known_objects(choice: Choice) -> list[Value]:
    found = options(choice)
    is_known = all(isinstance(each, Instance | Namespace | Reference) for each in found)
    return found[:3] if is_known else []


def _holder_for(base: Value) -> Value:
    """A module keeps its attributes across `.to()`; a variable that starts as None has its own."""
    holder = plain(base)
    if isinstance(holder, Constant):
        return base
    found = options(holder)
    return identity(found[0] if len(found) == 1 else holder)


def _tensor_attribute(m: Machine, base: Value, name: str, node: n.Node) -> Value | None:
    if name in operations.PLAIN_ATTRIBUTES:
        return m.plain_value(node, Op.DTYPE if name == "dtype" else Op.PLAIN, (base,))
    if name in operations.VIEW_ATTRIBUTES:
        return m.make(base.kind, Link.SAME, "t", (base,), node)
    if name == "data" and base.kind not in (Kind.DATASET, Kind.OBJECT):
        return m.make(base.kind, Link.SAME if _is_packed(base) else Link.CUT, Op.DATA, (base,), node)
    if name == "grad":
        m.touch(m.trace.grad_reads, base, node)
        return m.make(Kind.TENSOR, Link.CUT, Op.GRAD, (base,), node)
    return None


def _is_packed(value: Value) -> bool:
    """A recurrent layer returns a packed sequence if it is given one."""
    whole = value.inputs[0] if value.op is Op.PART and value.key == Item(0) and value.inputs else value
    given = whole.inputs[0] if whole.link is Link.APPLIED else value
    return any(Tag.PACKED in each.model.tags for each in identities(given))


def opaque_part(m: Machine, holder: Value, key: Hashable, node: n.Node) -> Value:
    """An attribute or item that nothing in view has set: the same value each time, so that evidence sticks to it."""
    cell = m.slot(holder, key)
    if cell.value is m.unbound:
        kind: Kind = holder.kind if holder.kind in (Kind.ARRAY, Kind.PLAIN) else Kind.UNKNOWN
        if key == "dataset":
            kind = Kind.DATASET
        part = cell.value = m.make(kind, Link.PART, Op.PART, (holder,), node)
        part.owner, part.key = holder, key
        part.requires_grad = key in ("weight", "bias") and holder.kind is Kind.MODULE and holder.op is not Op.INSTANCE
    return m.read(cell)


def _is_plain_module(value: Value) -> bool:
    """To one of these, `requires_grad` is an attribute like any other, and freezes nothing."""
    if isinstance(value, Instance):
        return value.kind is Kind.MODULE and not value.of.has_unseen_base and "requires_grad" not in value.of.vocabulary
    return value.kind is Kind.MODULE and value.op is Op.LIBRARY


def store(m: Machine, base: Value, name: str, value: Value, node: n.Node) -> None:
    if name == "requires_grad" and not _is_plain_module(identity(base)):
        tensors.set_requires_grad(m, base, value, node)
    is_wrapped = name == "forward" and value.call is not None and isinstance(value.call.receiver, GradScope)
    if is_wrapped or (name == "no_grad" and conditions.truth(value) is not False):  # a switch of the model's own
        for each in identities(base):
            each.is_frozen = True
    if name in ("weight", "bias") and value.link is not Link.CUT and not value.requires_grad:
        m.touch(m.trace.escapes, value, node)  # a hypernetwork's output, which the layer's next backward reaches
    if name == "grad":
        m.touch(m.trace.removals, m.make(Kind.TENSOR, Link.CUT, Op.GRAD, (base,), node), node)
    if name in _LIBRARY_SWITCHES and not isinstance(plain(base), Instance):
        return
    value = names.unsure(value)
    found = options(base)
    holders = found if all(isinstance(each, Instance) for each in found) else [_holder_for(base)]
    for holder in holders:
        if isinstance(holder, Instance):
            instances.finish_construction(holder)
        if isinstance(holder, Container):
            items.put(m, holder, name, value, node)
            continue
        adopted = identity(value)
        if adopted.owner is None and adopted is not holder and not isinstance(adopted, Constant):
            adopted.owner, adopted.key = holder, name
        m.write(m.slot(holder, name), value, node)
        m.trace.attribute_writes.append(Insert(node, m.context, m.tick(), Insertion.UNDER_KEY, holder, node, value))
