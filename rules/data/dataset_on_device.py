"""A whole data set is moved to the GPU, and only then cut into batches.

## Why it matters

The data then competes with the model for memory, and a smaller batch does not help. If it fits with room to spare,
this is a fair way to gain speed. The code does not show the size, so this is a note: `memlint run` measures it.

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

The tensor is a batch, a statistic, labels or token ids. The data is a toy set, or is made up on the spot. The file
trains a graph network.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts import extents, retention
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.retention import Way
from memlint.analysis.values import (
    Item,
    Link,
    Value,
    nearby,
    plain,
)
from memlint.knowledge import operations
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Label, Severity, rule

_HELP = "keep it on the CPU, and move each batch inside the loop"


@rule("MEM301", "dataset-on-device", "note", comes_before=("MEM401",))
def check(facts: Facts) -> Iterator[Diagnostic]:
    moves = set(facts.devices.moves)
    if moves and not facts.is_graph_learning:
        yield from _moved_then_batched(facts, moves)
        yield from _batches_moved_and_kept(facts, moves)


def _moved_then_batched(facts: Facts, moves: set[Value]) -> Iterator[Diagnostic]:
    small_for_a_caller = {each.node for each in moves if extents.is_small(each)}
    for whole, batched_at in extents.batchings(facts):
        for move in (each for each in nearby([whole], extents.same_rows) if each in moves):
            if move.node in small_for_a_caller and extents.is_handed_in(move):
                continue
            if not (extents.is_small(move) or facts.is_unit_test(move.context) or _is_one_batch(facts, move)):
                message = "the whole data set goes to the GPU, though it is used a batch at a time"
                yield Diagnostic(
                    move.site, Severity.NOTE, message, _HELP, [Label(batched_at, "it is cut into batches here")]
                )


def _batches_moved_and_kept(facts: Facts, moves: set[Value]) -> Iterator[Diagnostic]:
    for kept in retention.through_containers(facts.trace, lambda value: _is_moved_batch(value, moves)):
        loop = kept.loop
        is_over_data = loop.iterable is not None and plain(loop.iterable).kind in (Kind.LOADER, Kind.DATASET)
        only_collects = not (facts.steps.runs_model(loop) or facts.steps.trains(loop) or loop.exits_early)
        if is_over_data and only_collects and kept.way is Way.STORED and kept.site.context.is_always_run_by(loop):
            yield Diagnostic(kept.site, Severity.NOTE, "every batch is moved to the GPU and kept there", _HELP)


def _is_one_batch(facts: Facts, move: Value) -> bool:
    """It came out of a loader or a model, or is a piece of something larger."""
    if move.context.forward is not None or any(each.op in operations.SPLITS for each in extents.sources(move)):
        return True
    return any(
        each.op == "element"
        or (each.link is Link.APPLIED and each.call and facts.graphs.roles.of(each.call) is Kind.MODULE)
        for each in extents.sources(move)
    )


def _is_moved_batch(value: Value, moves: set[Value]) -> bool:
    """Of a pair from a loader, the first is the data; the second may be only labels."""
    found = [each for each in nearby([value], extents.same_rows) if each in moves and not extents.is_small(each)]
    return any(plain(each.inputs[0]).key in (None, Item(0)) for each in found if each.inputs)
