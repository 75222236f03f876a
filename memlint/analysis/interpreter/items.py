"""Containers: subscripts, iteration, and what is put into them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from memlint.analysis.context import Repetition
from memlint.analysis.events import Call, Insert, Insertion, Touch
from memlint.analysis.interpreter import attributes, call_targets, control, functions, instances
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    ANY_ITEM,
    Carried,
    Choice,
    Closure,
    Constant,
    Container,
    Instance,
    Item,
    Link,
    Value,
    literal,
    options,
    plain,
)
from memlint.models.schema import Kind
from memlint.source import nodes as n

_MOST_SEPARATE_ELEMENTS = {"set": -1, "tuple": 256}
"""Other shapes keep 32 apart. A long tuple is mostly a function's results, which its caller unpacks."""
_OBJECTS = (Kind.CONTAINER, Kind.OBJECT, Kind.MODULE, Kind.LOADER, Kind.CALLABLE, Kind.OPTIMIZER, Kind.DATASET)
_DEEPEST_SNAPSHOT = 4


def sequence(m: Machine, shape: str, values: Sequence[Value], node: n.Node) -> Container:
    container = m.container(shape, node)
    if len(values) > _MOST_SEPARATE_ELEMENTS.get(shape, 32):
        for value in values:
            add(m, container, value)
        return container
    container.length = len(values)
    for index, value in enumerate(values):
        m.slot(container, Item(index)).value = value
    container.inputs += values
    return container


def record(m: Machine, fields: Sequence[str], call: Call) -> Container:
    """A named tuple: each value is there under its position and under its name."""
    values = [call.argument(position, name) for position, name in enumerate(fields)]
    unknown = [element(m, each, call.node) for each in call.spread]
    known = [each or m.make(Kind.UNKNOWN, Link.OPAQUE, Op.UNKNOWN, unknown, call.node) for each in values]
    result = sequence(m, "tuple", known, call.node)
    for name, value in zip(fields, known, strict=True):
        m.slot(result, Item(name)).value = value
    return result


def put(m: Machine, holder: Value, key: Hashable, value: Value, node: n.Node) -> None:
    m.write(m.slot(holder, Item(key)), value, node)


def add(m: Machine, holder: Value, value: Value) -> None:
    m.rest_of(holder).inputs.append(value)
    if isinstance(holder, Container):
        holder.length, holder.last = None, value


def collect(m: Machine, result: Container, key: Value | None, value: Value, node: n.Comprehension) -> None:
    if isinstance(key, Constant):
        put(m, result, key.value, value, node)
        return
    add(m, result, value)
    if node.shape != "iterator":
        how = Insertion.APPEND if key is None else Insertion.UNDER_KEY
        m.trace.inserts.append(Insert(node, m.context, m.tick(), how, result, node, snapshot(m, value), key))


def append(m: Machine, holder: Value, value: Value, node: n.Node, holder_node: n.Node) -> None:
    kept = snapshot(m, value)
    for each in options(holder):
        add(m, holder if isinstance(each, Constant) else each, value)
        m.trace.inserts.append(Insert(node, m.context, m.tick(), Insertion.APPEND, each, holder_node, kept))


def gather_yields(m: Machine, holder: Container, generator: Container) -> None:
    """`list(generator)` keeps what each pass of the generator's own loop yields."""
    for each in generator.yields:
        m.trace.inserts.append(
            Insert(each.node, each.context, each.time, Insertion.APPEND, holder, generator.node, each.value)
        )


def snapshot(m: Machine, value: Value, depth: int = 0) -> Value:
    """What a container holds just now. The container itself stands for all that it ever holds."""
    holder = plain(value)
    if not holder.cells or depth > _DEEPEST_SNAPSHOT or holder.kind in (Kind.MODULE, Kind.TENSOR, Kind.CALLABLE):
        return value
    is_record = isinstance(holder, Instance) and bool(holder.inputs)
    cells = [cell for key, cell in holder.cells.items() if isinstance(key, Item) or is_record]
    if not isinstance(holder, Container | Instance) and all(_is_position(cell.key) for cell in cells):
        return value
    held = [
        snapshot(m, each, depth + 1) for each in dict.fromkeys(cell.value for cell in cells) if each is not m.unbound
    ]
    return m.make(Kind.CONTAINER, Link.SAME, Op.SNAPSHOT, [*held, holder.rest] if holder.rest else held, value.node)


def _is_position(key: Hashable) -> bool:
    return isinstance(key, Item) and not isinstance(key.index_, str)


def merge(m: Machine, target: Value, source: Value, node: n.Node) -> None:
    """`target.update(source)`."""
    origin = plain(source)
    if not isinstance(origin, Container) or origin.shape != "dict":
        add(m, target, contents(m, source, node))
        return
    for key, cell in list((origin.cells or {}).items()):
        if isinstance(key, Item) and cell.value is not m.unbound:
            put(m, target, key.index_, m.read(cell), node)
    if origin.rest is not None:
        add(m, target, origin.rest)


def copy_of(m: Machine, shape: str, source: Value, node: n.Node) -> Container:
    origin = plain(source)
    if isinstance(origin, Container) and origin.length and origin is source and isinstance(node, n.Call):
        return sequence(m, shape, [part(m, origin, index, node) for index in range(origin.length)], node)
    container = m.container(shape, node)
    add(m, container, element(m, source, node))
    container.owner = source if origin.kind in (Kind.LOADER, Kind.DATASET) else None
    return container


def combined(m: Machine, left: Value, right: Value, node: n.Node) -> Value:
    """`a + b`, `a * n` or `a | b` on containers."""
    shapes = [each.shape for each in map(plain, (left, right)) if isinstance(each, Container)]
    container = m.container(shapes[0] if shapes else "list", node)
    container.op = "cat"
    for each in (left, right):
        if each.kind is not Kind.PLAIN:
            container.inputs.append(each)
            add(m, container, contents(m, each, node))
    return container


def load(m: Machine, base: Value, index: Value, node: n.Node) -> Value:
    holder = plain(base)
    if isinstance(holder, Instance) and holder.kind is not Kind.DATASET:
        method = instances.class_member(m, holder.of, "__getitem__", node, holder)
        if isinstance(method, Closure):
            return functions.follow(m, method, Call(node, m.context, m.tick(), [index], {}, []))
    if isinstance(index, Constant) and isinstance(index.value, str | int):
        return part(m, base, index.value, node)
    if isinstance(index.node, n.Template) and all(each.link is Link.APPLIED for each in options(holder)):
        return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (base,), node)  # any entry of a model's result
    if isinstance(holder, Container) and (named := _entries_matching(m, holder, index)):
        return m.join(named, node)
    if isinstance(holder, Container) and index.op is Op.SLICE:
        return _sliced(m, holder, index, node)
    is_selection = index.op in (Op.SLICE, Op.TUPLE, Op.MASK, Op.CONSTANT) or index.kind is Kind.TENSOR
    if holder.kind in (Kind.TENSOR, Kind.ARRAY) or (is_selection and not isinstance(holder, Container)):
        source = base
    else:
        source = contents(m, base, node)
        if all(each.kind in _OBJECTS for each in options(source)):
            return source
    result = m.make(source.kind, Link.SAME, Op.INDEX, (source,), node)
    result.owner, result.index = base, index
    result.alias = None if source is base else source
    m.trace.indexed.append(result)
    return result


def _entries_matching(m: Machine, table: Container, key: Value) -> list[Value]:
    """Those that `f"{name}_count"` can stand for, in a dictionary whose keys are all written out."""
    if (
        key.op is not Op.TEXT
        or not (isinstance(key.node, n.Template) and key.inputs)
        or (table.rest and table.rest.inputs)
    ):
        return []
    start, end = (text if isinstance(text := literal(key.inputs[at]), str) else "" for at in (0, -1))
    entries = ((str(name.index_), each) for name, each in (table.cells or {}).items() if isinstance(name, Item))
    matching = (each for name, each in entries if (start or end) and name.startswith(start) and name.endswith(end))
    return [m.read(each) for each in matching if each.value is not m.unbound]


def _sliced(m: Machine, container: Container, index: Value, node: n.Node) -> Value:
    lower, upper, step = (literal(each) for each in index.inputs)
    if container.length and step is None and isinstance(lower, int | None) and isinstance(upper, int | None):
        positions = range(container.length)[lower:upper]
        return sequence(m, container.shape, [part(m, container, each, node) for each in positions], node)
    result = copy_of(m, container.shape, container, node)
    result.owner, result.index = container, index
    m.trace.indexed.append(result)
    return result


def part(m: Machine, base: Value, key: Hashable, node: n.Node) -> Value:
    """`base[key]` for a literal key, also in unpacking."""
    holder = plain(base)
    if isinstance(base, Carried) and not isinstance(key, str) and holder.op not in (Op.LIST, Op.DICT, Op.DEQUE):
        return _carried_part(m, base, key, node)
    if isinstance(holder, Container):
        return _container_part(m, holder, key, node)
    if isinstance(holder, Choice) and holder.op is not Op.REST and holder not in (found := options(holder)):
        return m.join([part(m, each, key, node) for each in found], node)
    if isinstance(holder, Choice):
        # More may be added later in the loop; that much is only known to flow into the part.
        later = m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (holder,), node)
        known = [part(m, each, key, node) for each in options(holder) if each is not holder]
        return m.join([*known, later], node, Op.MERGE)
    if isinstance(holder, Instance) and holder.inputs and isinstance(key, int) and abs(key) < len(holder.inputs):
        return holder.inputs[key]
    if isinstance(holder, Constant):
        return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.UNKNOWN, (base,), node)
    if holder.kind is Kind.TENSOR:
        result = m.make(Kind.TENSOR, Link.SAME, Op.INDEX, (base,), node)
        result.owner, result.index = base, m.constant(key, node)
        return result
    return attributes.opaque_part(m, holder, Item(key), node)


def _carried_part(m: Machine, base: Carried, key: Hashable, node: n.Node) -> Value:
    """`key` is `...` for any element."""
    if key not in base.parts:
        initial = element(m, base.initial, node) if key is ... else part(m, base.initial, key, node)
        base.parts[key] = m.carry(initial, base.loop, base.cell)
        if base.back is not None:
            later = m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (base.back,), node)
            control.tie(m, base.parts[key], later)
    return base.parts[key]


def _container_part(m: Machine, container: Container, key: Hashable, node: n.Node) -> Value:
    if container.shape != "dict" and isinstance(key, int):
        if container.length is None and key == -1 and container.last is not None:
            return container.last
        if container.op == "cat" and key >= 0:  # as `totals = [0] * 3`
            if (entry := m.slot(container, Item(key))).value is m.unbound:
                entry.value = m.rest_of(container)
            return m.read(entry)
        if not container.length or not -container.length <= key < container.length:
            return contents(m, container, node)
        key %= container.length
    call_targets.fill_registry(m, container)
    cell = m.slot(container, Item(key))
    if cell.value is m.unbound:
        if container.make_default is not None:
            cell.value = _default_entry(container)
            container.inputs.append(cell.value)
        elif container.rest is not None and container.rest.inputs:
            cell.value = container.rest
            if not all(each.kind in _OBJECTS for each in options(container.rest)):
                # One of many entries need not be like the others.
                cell.value = m.make(Kind.UNKNOWN, Link.PART, Op.PART, (container.rest,), node)
                cell.value.owner, cell.value.key = container, Item(key)
        else:
            cell.value = Value(Kind.UNKNOWN, Link.OPAQUE, Op.MISSING, (m.rest_of(container),), node, m.context)
    return m.read(cell)


def _default_entry(table: Container) -> Value:
    assert table.make_default is not None
    if isinstance(entry := table.make_default(), Container):
        entry.table = table
    return entry


def contents(m: Machine, base: Value, node: n.Node) -> Value:
    """Any one of the things in a container; of a dict, one of its values."""
    holder = plain(base)
    if isinstance(base, Carried) and holder.op not in (Op.LIST, Op.DICT, Op.DEQUE, "cat"):
        return _carried_part(m, base, ..., node)
    if isinstance(holder, Choice) and holder not in (found := options(holder)):
        known = [_contents_of(m, each, node) for each in found]
        if holder.op is Op.REST and not any(isinstance(each, Container) or each.kind in _OBJECTS for each in found):
            known.append(m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (holder,), node))
        return m.join(known, node, Op.MERGE)
    return _contents_of(m, holder, node)


def _contents_of(m: Machine, holder: Value, node: n.Node) -> Value:
    if isinstance(holder, Constant):
        return m.unknown(node)
    if isinstance(holder, Container):
        call_targets.fill_registry(m, holder)
    cells = [cell for key, cell in (holder.cells or {}).items() if isinstance(key, Item) and key != ANY_ITEM]
    held = [m.read(cell) for cell in cells if cell.value is not m.unbound]
    if not isinstance(holder, Container):
        held.insert(0, attributes.opaque_part(m, holder, ANY_ITEM, node))
    elif holder.make_default is not None and not m.rest_of(holder).inputs:
        add(m, holder, _default_entry(holder))
    if holder.rest is not None or (isinstance(holder, Container) and holder.shape != "tuple"):
        held.append(m.rest_of(holder))
    return m.join(held, node, Op.MERGE)


def element(m: Machine, iterable: Value, node: n.Node) -> Value:
    """What one pass of a `for` loop gets."""
    source = plain(iterable)
    if source.op is Op.RANGE:
        return m.plain_value(node, Op.COUNTER, source.inputs)
    if source.op is Op.ENUMERATE:
        return sequence(m, "tuple", [m.plain_value(node, Op.COUNTER), element(m, source.inputs[0], node)], node)
    if source.op is Op.ZIP:
        return sequence(m, "tuple", [element(m, each, node) for each in source.inputs], node)
    if source.op is Op.VALUES:
        return contents(m, source.inputs[0], node)
    if source.op is Op.ITEMS:
        return sequence(m, "tuple", [_key_of(m, source.inputs[0], node), contents(m, source.inputs[0], node)], node)
    if source.op in (Op.KEYS, Op.DICT):
        return _key_of(m, source.inputs[0] if source.op is Op.KEYS else source, node)
    if source.kind in (Kind.LOADER, Kind.DATASET):
        batch = m.make(Kind.UNKNOWN, Link.CUT, Op.ELEMENT, (), node)
        batch.owner = source
        return batch
    method = instances.class_member(m, source.of, "__iter__", node, source) if isinstance(source, Instance) else None
    if isinstance(method, Closure) and method.function.scope.yields:
        iterable = source = functions.follow(m, method, Call(node, m.context, m.tick(), [], {}, []))
    if isinstance(source, Container) and source.yields:
        _draw_from(m, source)
    held = iterable if source.kind is Kind.TENSOR else contents(m, iterable, node)
    if isinstance(source, Container) and any(each.kind in _OBJECTS for each in options(held)):
        return held
    result = m.make(held.kind, Link.SAME, Op.ELEMENT, (held,), node)
    result.owner, result.alias = iterable, None if held is iterable else held
    return result


def _draw_from(m: Machine, generator: Container) -> None:
    """A generator was followed where it was made. But its loops run inside the one that draws from it."""
    drawing, around = m.context.loop, generator.context.loop
    if drawing is None or drawing.repetition is not Repetition.WRITTEN or generator.context.root is not m.context.root:
        return
    if drawing is around or (around is not None and not around.encloses(drawing.context)):
        return
    for loop in dict.fromkeys(each for write in generator.yields for each in write.context.loops()):
        if (
            loop.context.loop is around
            and loop.context.frame is generator.context.frame
            and not loop.encloses(m.context)
        ):
            loop.context = loop.context._replace(loop=drawing)
            drawing.generators.append(loop)


def _key_of(m: Machine, mapping: Value, node: n.Node) -> Value:
    key = m.plain_value(node, Op.KEY)
    key.owner = plain(mapping)
    return key


def store(m: Machine, base: Value, index: Value, value: Value, node: n.Subscript) -> None:
    for holder in options(base):
        if isinstance(holder, Instance):
            method = instances.class_member(m, holder.of, "__setitem__", node, holder)
            if isinstance(method, Closure):
                functions.follow(m, method, Call(node, m.context, m.tick(), [index, value], {}, []))
                continue
        _store_in(m, base if isinstance(holder, Constant) else holder, index, value, node)


def _store_in(m: Machine, holder: Value, index: Value, value: Value, node: n.Subscript) -> None:
    key = literal(index)
    if holder.kind is Kind.ARRAY:
        if index.op is Op.SLICE:
            m.trace.made_arrays.append(value)
        return
    if holder.kind is Kind.TENSOR or (index.op in (Op.SLICE, Op.TUPLE) and not isinstance(holder, Container)):
        write_in_place(m, holder, value, Insertion.UNDER_KEY, node, node.base, index)
    elif isinstance(key, str) or (isinstance(key, int) and (holder.op is Op.DICT or Item(key) in (holder.cells or ()))):
        put(m, holder, key, value, node)
    elif index.op is Op.SLICE and (isinstance(plain(value), Container) or holder.op is Op.LIST):
        m.touch(m.trace.removals, holder, node)
    else:
        kept = snapshot(m, value)
        m.trace.inserts.append(Insert(node, m.context, m.tick(), Insertion.UNDER_KEY, holder, node.base, kept, index))
        if _is_own_key(index, holder):
            _replace_entries(m, holder, value)
            if isinstance(value, Constant) and (loop := m.context.loop) and m.context.is_always_run_by(loop):
                m.trace.removals.append(Touch(node, loop.context, m.tick(), holder))
        add(m, holder, value)


def _is_own_key(index: Value, holder: Value) -> bool:
    return index.op in (Op.KEY, Op.ELEMENT) and index.owner is not None and plain(index.owner) is holder


def _replace_entries(m: Machine, holder: Value, value: Value) -> None:
    """`for k in d: d[k] = ...` leaves none of the old values."""
    for key, cell in (holder.cells or {}).items():
        if isinstance(key, Item):
            m.set(cell, value)
    if holder.rest is not None and isinstance(holder, Container):
        holder.inputs.append(holder.rest)
    holder.rest = None


def write_in_place(
    m: Machine, tensor: Value, value: Value, how: Insertion, node: n.Node, holder_node: n.Node, key: Value | None = None
) -> None:
    holder = plain(tensor)
    while holder.link is Link.SAME and holder.owner is not None and holder.op is Op.INDEX and holder.alias is None:
        holder = plain(holder.owner)
    if isinstance(holder, Constant):
        holder = tensor
    written = m.make(Kind.TENSOR, Link.COMPUTED, Op.COPY, (value,), node)
    m.rest_of(holder).inputs.append(written)
    how = Insertion.IN_PLACE if how is Insertion.UNDER_KEY else how
    m.trace.inserts.append(Insert(node, m.context, m.tick(), how, holder, holder_node, written, key))


def remove(m: Machine, base: Value, key: Value | None, node: n.Node) -> None:
    for holder in options(base):
        if isinstance(name := literal(key), str):
            put(m, holder, name, m.unknown(node, Op.DELETED), node)
        else:
            m.touch(m.trace.removals, holder, node)
