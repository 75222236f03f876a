"""Which tensors hold a whole data set, and which are batches cut from one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from memlint.analysis import hints
from memlint.analysis.context import Frame, Loop, Site
from memlint.analysis.events import Call
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.loops import varies_with, written_loops
from memlint.analysis.module import Place
from memlint.analysis.ops import Op
from memlint.analysis.syntax import words_in
from memlint.analysis.values import (
    Carried,
    Choice,
    Constant,
    Container,
    Instance,
    Item,
    Link,
    Reference,
    Value,
    all_inputs,
    key_name,
    literal,
    nearby,
    options,
    owners,
    plain,
    upstream,
)
from memlint.models import operations, torch_names
from memlint.models.operations import Effect
from memlint.models.schema import Kind, Tag
from memlint.source import nodes as n

_KEEPS_ROWS = (Effect.COMPUTE, Effect.CONVERT, Effect.VIEW, Effect.DETACH, Effect.CONCATENATE, Effect.MASK)
_FEWEST_IN_A_SPLIT = 10_000
_ARCHIVES = ("h5py.File", "scipy.io.loadmat")
_DATA_ATTRIBUTES = ("data", "train_data", "test_data", "tensors")


def same_rows(value: Value) -> Sequence[Value]:
    """The inputs of which it holds every sample."""
    if isinstance(value, Container):
        return all_inputs(value)
    if isinstance(value, Choice | Carried) or value.op is Op.SNAPSHOT:
        return value.inputs
    if value.op is Op.INDEX:
        is_whole = value.index is not None and (_takes_every_row(value.index) or _picks_a_split(value.index))
        is_field = value.owner is not None and plain(value.owner).made_by in _ARCHIVES
        return value.inputs if is_whole or is_field else ()
    if value.op is Op.PART:
        is_of_data = bool(value.inputs) and plain(value.inputs[0]).kind is not Kind.DATASET
        return value.inputs if is_of_data and not _is_one_row(value) else ()
    if value.op in operations.SPLITS:
        return ()
    if Tag.KEEPS_ROWS in value.model.tags or value.op is Op.DATA or value.effect in _KEEPS_ROWS:
        return [each for each in value.inputs if each.kind is not Kind.PLAIN or _is_toy_data(each)]
    if value.call is None or Tag.KEEPS_ROWS not in value.call.model.tags:
        return ()
    if value.call.method.endswith("transform"):
        return value.call.values[:1]
    return value.inputs[-1:] if value.link is Link.APPLIED else value.inputs[:1]


def _is_toy_data(value: Value) -> bool:
    return any(Tag.TOY_DATA in each.model.tags for each in owners(value))


def _is_one_row(part: Value) -> bool:
    """`images[7]`, as opposed to one of a pair such as `dataset.tensors[0]`."""
    whole = plain(part.inputs[0])
    if not isinstance(part.key, Item) or not isinstance(part.key.index_, int) or not isinstance(part.node, n.Subscript):
        return False
    return (
        part.key.index_ > 1 or Tag.READS_ARRAY in whole.model.tags or whole.key in ("data", "train_data", "test_data")
    )


def _takes_every_row(index: Value) -> bool:
    first = index.inputs[0] if index.op is Op.TUPLE and index.inputs else index
    if isinstance(first, Constant):
        return first.value is ... or first.value is None
    if first.made_by in ("numpy.random.permutation", "torch.randperm"):
        return True
    return first.op is Op.SLICE and all(literal(each) is None for each in first.inputs)


def _picks_a_split(index: Value) -> bool:
    """The rows of a fold, or those to one side of a cut such as `data[:int(0.8 * len(data))]`."""
    if index.op is Op.SLICE:
        bounds = [each for each in index.inputs[:2] if literal(each) is not None]
        return len(bounds) == 1 and _is_many(bounds[0])
    wholes = nearby([index], lambda each: each.inputs[:1] if each.link in (Link.PART, Link.SAME) else ())
    splitters = (each.call.receiver for each in wholes if each.call and each.call.method == "split")
    return any(each is not None and plain(each).made_by.startswith("sklearn.") for each in splitters)


def _is_many(count: Value) -> bool:
    if isinstance(number := literal(count), int):
        return number >= _FEWEST_IN_A_SPLIT
    return any(
        each.op is Op.LEN for each in nearby([count], lambda each: each.inputs if each.kind is Kind.PLAIN else ())
    )


def sources(value: Value) -> list[Value]:
    return [
        each
        for each in nearby([value], same_rows)
        if (not same_rows(each) and each.kind is not Kind.PLAIN) or Tag.TOY_DATA in each.model.tags
    ]


def loaded_whole(value: Value) -> Value | None:
    """The call that read, or the attribute that holds, the data set which `value` is all of."""
    for each in sources(value):
        if Tag.READS_ARRAY in each.model.tags and not _is_mapped(each):
            return each
        if (
            each.op is Op.PART
            and each.key in _DATA_ATTRIBUTES
            and each.inputs
            and plain(each.inputs[0]).kind is Kind.DATASET
        ):
            return each
        collecting = [loop for loop in written_loops(each.context) if not loop.encloses(value.context)]
        is_collected = any(each.op is not Op.INDEX or not _counts_a_few(loop) for loop in collecting)
        if is_collected and (_is_read_sample(each) or _is_sample_of_a_data_set(each)):
            return each
    return None


def _is_read_sample(value: Value) -> bool:
    """Also one that is taken from a list of them, to be converted."""
    is_listed = value.op is Op.ELEMENT and value.owner is not None and plain(value.owner).op is Op.LIST
    reads = [one for each in value.inputs for one in sources(each)] if is_listed else [value]
    return any(Tag.READS_SAMPLE in each.model.tags for each in reads)


def _counts_a_few(loop: Loop) -> bool:
    """It goes over a `range` that nothing ties to the data's length, as for a row of previews."""
    call = loop.iterable.call if loop.iterable is not None else None
    if call is None or not isinstance(call.node, n.Call) or n.last_name(call.node) != "range":
        return False
    bounds = nearby(call.values, lambda each: each.inputs if each.kind is Kind.PLAIN else ())
    return not any(hints.suggests(word, hints.LENGTH) for each in bounds for word in words_in(each.node))


def _is_sample_of_a_data_set(value: Value) -> bool:
    return value.op in (Op.INDEX, Op.ELEMENT) and any(each.kind is Kind.DATASET for each in list(owners(value))[:3])


def file_names(paths: Sequence[Value]) -> set[str]:
    """The literal ones, with their extensions, that these paths end in."""
    texts = (literal(each) for each in nearby(paths, lambda each: each.inputs if each.kind is Kind.PLAIN else ()))
    return {each.rpartition("/")[2] for each in texts if isinstance(each, str) and "." in each.rpartition("/")[2][1:]}


def _is_mapped(read: Value) -> bool:
    return read.call is not None and "mmap_mode" in read.call.keywords


def is_small(value: Value) -> bool:
    """Toy data, made-up numbers, or labels and token ids."""
    if any(each.effect is Effect.MASK or _is_integer_tensor(each) for each in nearby([value], same_rows)):
        return True
    keys = [key_name(each) for each in nearby([value], same_rows)]
    nearest = next((each for each in keys if isinstance(each, str)), None)
    if hints.suggests(nearest, hints.LABELS) or any(hints.suggests(each, hints.TOKEN_IDS) for each in keys):
        return True
    found = [each for each in sources(value) if not isinstance(each, Container)]
    return all(
        Tag.TOY_DATA in each.model.tags
        or each.effect in (Effect.CREATE, Effect.REDUCE, Effect.INDICES)
        or hints.suggests(each.key, hints.LABELS)
        for each in found
    )


def _is_integer_tensor(value: Value) -> bool:
    if value.call is None or value.op != "tensor":
        return False
    names = [value.call.name, *(each.name for each in value.call.keywords.values() if isinstance(each, Reference))]
    return any(name.rpartition(".")[2] in operations.INTEGER_TYPES for name in names)


def batchings(flow: Dataflow) -> Iterator[tuple[Value, Site | Place]]:
    """Each value that batches are drawn from, with the place where that happens."""
    loaders = [(each, data) for each in flow.calls(torch_names.DATA_LOADER) if (data := each.argument(0, "dataset"))]
    drawn_whole = {plain(data) for each, data in loaders if _has_one_batch(each)}
    drawn_whole -= {plain(data) for each, data in loaders if not _has_one_batch(each)}
    for call in (each for each in flow.calls(torch_names.TENSOR_DATASET) if each.result not in drawn_whole):
        yield from ((each, call.site) for each in call.arguments)
    for call, dataset in loaders:
        if plain(dataset).kind is not Kind.DATASET and plain(dataset) not in drawn_whole:
            yield dataset, call.site
    for call in (each for each in flow.trace.constructions if each.result not in drawn_whole):
        if isinstance(call.result, Instance) and call.result.kind is Kind.DATASET and call.context.root.counts:
            yield from _indexed_by_sample(call.result)
    fed = set(upstream([value for call in flow.loops.forwards for value in call.values], _feeding))
    for piece in flow.trace.indexed:
        if piece.owner is None or piece.index is None or not piece.context.root.counts:
            continue
        if is_sample_access(piece.context.frame):
            if any(each.op is Op.PARAMETER for each in nearby([piece.index], lambda each: each.inputs)):
                yield piece.owner, piece.site
        elif _is_batch_of(flow, piece, piece in fed):
            yield piece.owner, piece.site
    for loop in flow.trace.loops:
        iterable = loop.iterable.inputs[0] if loop.iterable and loop.iterable.op is Op.ENUMERATE else loop.iterable
        if iterable is not None and flow.loops.trains(loop) and flow.loops.feeds_model(loop):
            wholes = nearby([iterable], lambda each: each.inputs if each.op in (Op.ZIP, "split", "chunk") else ())
            cut = (each for each in wholes if each.op not in (Op.ZIP, Op.ITERATOR, "split", "chunk"))
            site = Site(loop.node, loop.context)
            yield from ((each, site) for each in cut if loop.context.root.counts and loaded_whole(each) is not None)


def _has_one_batch(loader: Call) -> bool:
    size = loader.argument(1, "batch_size")
    return size is not None and size.op is Op.LEN and loader.argument(0, "dataset") in size.inputs


def _indexed_by_sample(dataset: Instance) -> Iterator[tuple[Value, Place]]:
    """The attributes from which its `__getitem__` takes rows."""
    owner, method = dataset.of.find("__getitem__") or (None, None)
    if owner is None or not isinstance(method, n.Function) or len(method.parameters) < 2:
        return
    for node in n.descendants(method):
        if isinstance(node, n.Subscript) and method.parameters[1].name in words_in(node.index):
            cell = (dataset.cells or {}).get((n.dotted_name(node.base) or "").removeprefix("self."))
            if cell is not None and isinstance(node.base, n.Attribute) and loaded_whole(cell.value) is not None:
                yield cell.value, Place(node, owner.frame.module)


def _feeding(value: Value) -> Sequence[Value]:
    return () if value.link is Link.APPLIED else value.inputs


def _is_batch_of(flow: Dataflow, piece: Value, is_fed: bool) -> bool:
    assert piece.owner is not None and piece.index is not None
    loop = next((each for each in written_loops(piece.context) if flow.loops.trains(each)), None)
    wholes = [each for each in options(piece.owner) if not isinstance(each, Choice)] or [plain(piece.owner)]
    if loop is None or piece.context.forward is not None or any(loop.encloses(each.context) for each in wholes):
        return False
    if loaded_whole(piece.owner) is not None:
        history = list(nearby([piece.index], lambda each: each.inputs if loop.encloses(each.context) else ()))
        is_lookup = any(
            each.op is Op.ELEMENT and each.owner and plain(each.owner).kind is Kind.LOADER for each in history
        )
        is_moving = any(varies_with(piece.index, each) for each in written_loops(piece.context))
        is_drawn = not is_lookup and (is_moving or any("rand" in each.made_by for each in history))
        return is_drawn and (is_fed or piece in flow.escapes.differentiated)
    is_cut = piece.index.op is Op.SLICE or (piece.index.owner is not None and piece.index.owner.op in operations.SPLITS)
    is_moving = any(varies_with(piece.index, each) for each in (loop, *loop.generators))
    return is_fed and is_cut and is_moving and is_handed_in(piece.owner)


def is_handed_in(value: Value) -> bool:
    """It is made from an argument, not from a batch or a model's output."""
    found = sources(value)
    return bool(found) and all(each.op is Op.PARAMETER for each in found)


def is_sample_access(frame: Frame) -> bool:
    return frame.name == "__getitem__" and is_dataset_method(frame)


def is_dataset_method(frame: Frame) -> bool:
    return isinstance(frame.receiver, Instance) and frame.receiver.kind is Kind.DATASET


def is_in_dataset_constructor(site: Site) -> bool:
    return any(frame.name == "__init__" and is_dataset_method(frame) for frame in site.context.frames())


def is_whole_as_one_batch(loader: Call) -> bool:
    """`DataLoader(d, batch_size=len(d))`."""
    dataset, size = loader.argument(0, "dataset"), loader.argument(1, "batch_size")
    if dataset is None or size is None or size.op is not Op.LEN or not size.inputs:
        return False
    is_of_tensors = plain(dataset).made_by == torch_names.TENSOR_DATASET
    return any(
        options(size.inputs[0]) == options(each)
        for each in (dataset, *(plain(dataset).inputs if is_of_tensors else ()))
    )
