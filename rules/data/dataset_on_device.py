"""A whole data set is moved to the GPU, and only then cut into batches.

## Why it matters

The data then competes with the model for memory, and a smaller batch does not help. If it fits with room to spare,
this is a fair way to gain speed: `memlint run` measures it. `torch.load` puts tensors that were saved from the GPU
back there.

It is a warning where the data comes from files or a `Dataset`, and a note where it is handed in, read from a table, or
an entry of a checkpoint.

## Example

```python
images = torch.from_numpy(np.load("images.npy")).cuda()
loader = DataLoader(TensorDataset(images), batch_size=32)
```

## Use instead

```python
images = torch.from_numpy(np.load("images.npy"))
loader = DataLoader(TensorDataset(images), batch_size=32, pin_memory=True)
for (batch,) in loader:
    batch = batch.cuda(non_blocking=True)
```

## When it stays silent

Nothing in view cuts the tensor into batches.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import (
    Accumulation,
    Call,
    Device,
    Instance,
    Item,
    Kind,
    Link,
    Op,
    Site,
    Tag,
    Value,
    extents,
    hints,
    identity,
    nearby,
    operations,
    owners,
    plain,
    retention,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_HELP = "keep it on the CPU, and move each batch inside the loop"
_MOST_FORWARDS = 20
exempt = Exemptions[Value]()


@rule("MEM301", "dataset-on-device", "warning or note", exempt, comes_before=("MEM401",), asks_callers=True)
def check(facts: Facts) -> Verdicts:
    if moves := {*facts.devices.moves, *_saved_from_the_accelerator(facts)}:
        yield from _moved_then_batched(facts, moves)
        yield from _batches_moved_and_kept(facts, moves)


def _saved_from_the_accelerator(facts: Facts) -> Iterator[Value]:
    """What `torch.load` reads from a file to which the program saves many tensors that are there."""
    for load in facts.calls("torch.load"):
        if load.result is None or not load.values or load.argument(1, "map_location") is not None:
            continue
        saves = (each for each in facts.trace.named("save") if each.name == "torch.save" and len(each.values) > 1)
        # A device that only a helper's parameter suggests is too little to go on.
        saves = (each for each in saves if each.site.module.document.matches(r"cuda|\.to\("))
        saved = (each.values[0] for each in saves if _is_same_file(each.values[1], load.values[0]))
        if any(facts.devices.of(each) is Device.ACCELERATOR for each in saved):
            yield load.result


def _is_same_file(one: Value, other: Value) -> bool:
    return one is other or not extents.file_names([one]).isdisjoint(extents.file_names([other]))


def _moved_then_batched(facts: Facts, moves: set[Value]) -> Verdicts:
    # A statement gets one finding, so a caller that shows where the data comes from is heard first.
    for whole, batched_at in sorted(extents.batchings(facts), key=lambda each: not extents.loaded_whole(each[0])):
        for move in (each for each in nearby([whole], extents.same_rows) if each in moves):
            source = extents.loaded_whole(move)
            is_loaded_there = move.made_by == "torch.load"
            site = _handed_over_at(move, source)
            yield exempt(facts, move, site, move.site) or Diagnostic(
                site,
                Severity.WARNING if source is not None and _is_surely_data(move, source) else Severity.NOTE,
                "the whole data set goes to the GPU, though it is used a batch at a time",
                'pass `map_location="cpu"`, and move each batch inside the loop' if is_loaded_there else _HELP,
                [Label(batched_at, "it is cut into batches here")],
                hangs_on=move.context if source is None or _is_told_its_device(move) else None,
            )


def _handed_over_at(move: Value, source: Value | None) -> Site:
    """A helper that moves whatever it is given and returns it serves batches too, so its caller has to change."""
    for site in move.site.call_path():
        frame = site.context.frame
        is_returned = frame.result is not None and move in nearby([frame.result], extents.same_rows)
        is_given = not set(frame.arguments).isdisjoint(nearby([move], extents.same_rows))
        if source is None or not (is_given and is_returned):
            break
    return site


def _is_told_its_device(move: Value) -> bool:
    device = move.call.argument(0 if move.call.method else None, "device") if move.call else None
    return device is not None and device.op is Op.PARAMETER


def _is_surely_data(move: Value, source: Value) -> bool:
    """A table may be small, and an entry of a checkpoint may be anything."""
    entries = (each.key.index_ for each in nearby([move], extents.same_rows) if isinstance(each.key, Item))
    keys = [each for each in entries if isinstance(each, str) and source.made_by == "torch.load"]
    is_named_otherwise = bool(keys) and not any(hints.suggests(each, hints.SAMPLES) for each in keys)
    return Tag.READS_TABLE not in source.model.tags and not is_named_otherwise


def _batches_moved_and_kept(facts: Facts, moves: set[Value]) -> Verdicts:
    for kept in retention.through_containers(facts.trace, lambda value: _is_moved_batch(value, moves)):
        loop = kept.loop
        source = plain(loop.iterable) if loop.iterable is not None else None
        is_over_data = source is not None and source.kind in (Kind.LOADER, Kind.DATASET) and source.op is not Op.INDEX
        only_collects = not (facts.loops.runs_model(loop) or facts.loops.trains(loop) or loop.exits_early)
        only_collects &= not any(
            _may_be_a_forward(each, moves) for each in facts.trace.inside(loop, facts.trace.applications)
        )
        is_stored = kept.how is Accumulation.STORED and kept.site.context.is_always_run_by(loop)
        if is_over_data and only_collects and is_stored and not facts.is_graph_learning:
            yield Diagnostic(kept.site, Severity.WARNING, "every batch is moved to the GPU and kept there", _HELP)


def _may_be_a_forward(call: Call, moves: set[Value]) -> bool:
    return not moves.isdisjoint(call.values)


def _is_moved_batch(value: Value, moves: set[Value]) -> bool:
    """Of a pair from a loader, the first is the data; the second may be only labels."""
    found = [each for each in nearby([value], extents.same_rows) if each in moves and not extents.is_small(each)]
    found = [each for each in found if not _is_a_list_of_results(each)]
    return any(plain(each.inputs[0]).key in (None, Item(0)) for each in found if each.inputs)


def _is_a_list_of_results(move: Value) -> bool:
    """Such as the scores of a batch's samples."""
    is_drawn = any(one.op is Op.ELEMENT for each in extents.sources(move) for one in owners(each))
    return not is_drawn and any(each.op is Op.LIST for each in nearby([move], extents.same_rows))


@exempt.when("graph-network", "the file trains a graph network, which sees all its data at once")
def graph_network(facts: Facts, move: Value) -> bool:
    return facts.is_graph_learning


@exempt.when("checkpoint", "it is what `torch.load` read, and a model takes its weights from it")
def checkpoint(facts: Facts, move: Value) -> bool:
    given = [each for call in facts.trace.named("load_state_dict") for each in call.values[:1]]
    return move.made_by == "torch.load" and move in nearby(given, lambda each: each.inputs)


@exempt.when("small-data", "the data is a toy set, made up on the spot, or labels or token ids")
def small_data(facts: Facts, move: Value) -> bool:
    for_other_callers = facts.devices.moves_at[move.node] if extents.is_handed_in(move) else [move]
    return any(map(extents.is_small, for_other_callers))


@exempt.when("used-whole", "a model also takes all of it at once, so it has to be there")
def used_whole(facts: Facts, move: Value) -> bool:
    forwards = facts.trace.inside(move.context.root, facts.loops.forwards)
    in_training = (each for each in forwards if any(map(facts.loops.trains, written_loops(each.context))))
    stores = facts.trace.inside(move.context.root, facts.trace.attribute_writes)
    given = [each.values for each in islice(in_training, _MOST_FORWARDS)]
    given += [[each.value] for each in stores if _is_read_by_forward(each.holder, each.node)]
    return any(move in nearby(each, extents.same_rows) for each in given)


def _is_read_by_forward(holder: Value, target: n.Node) -> bool:
    """As the table of a retrieval model is."""
    if not isinstance(model := identity(holder), Instance) or model.of.forward is None:
        return False
    methods = model.of.methods_reached_from(model.of.forward)
    return isinstance(target, n.Attribute) and any(each.scope.mentions(target.name) for each in methods)


@exempt.when("compared-whole", "all of it meets a model's output in one operation, so it has to be there")
def compared_whole(facts: Facts, move: Value) -> bool:
    outputs = {each.result for each in facts.trace.inside(move.context.root, facts.loops.forwards)}
    users = (*facts.autograd.users.get(move, ()), *facts.autograd.cutting_users.get(move, ()))
    return any(each.link is not Link.SAME and not outputs.isdisjoint(each.inputs) for each in users)


@exempt.when("one-batch", "the tensor came out of a loader or a model, or is a piece of something larger")
def one_batch(facts: Facts, move: Value) -> bool:
    return move.context.forward is not None or any(
        (each.op is Op.ELEMENT and each is not extents.loaded_whole(move))
        or each.op in operations.SPLITS
        or (each.link is Link.APPLIED and each.call and facts.roles.of(each.call) is Kind.MODULE)
        for each in extents.sources(move)
    )
