"""A whole data set is moved to the GPU, and only then cut into batches.

## Why it matters

The data then competes with the model for memory, and a smaller batch does not help. If it fits with room to spare,
this is a fair way to gain speed: say so with an ignore comment.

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
    plain,
    upstream,
)
from memlint.knowledge import operations
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Label, Severity, rule

_HELP = "keep it on the CPU, and move each batch inside the loop"


@rule("MEM301", "dataset-on-device", "warning", comes_before=("MEM401",))
def check(facts: Facts) -> Iterator[Diagnostic]:
    moves = set(facts.devices.moves)
    if not moves or facts.is_graph_learning:
        return
    for whole, batched_at in extents.batchings(facts):
        for move in upstream([whole], extents.same_rows):
            if (
                move in moves
                and not extents.is_small(move)
                and not facts.is_unit_test(move.context)
                and not _is_one_batch(facts, move)
            ):
                yield Diagnostic(
                    move.site,
                    Severity.WARNING,
                    "the whole data set goes to the GPU, though it is used a batch at a time",
                    _HELP,
                    [Label(batched_at, "it is cut into batches here")],
                )
    for kept in retention.through_containers(facts.trace, lambda value: _moved_batch(value, moves) is not None):
        move, source = _moved_batch(kept.term, moves), kept.loop.iterable
        is_over_data = source is not None and plain(source).kind in (Kind.LOADER, Kind.DATASET)
        if (
            move is not None
            and is_over_data
            and not facts.steps.runs_model(kept.loop)
            and not facts.steps.trains(kept.loop)
        ):
            if kept.way is Way.STORED and kept.site.context.is_always_run_by(kept.loop) and not kept.loop.exits_early:
                yield Diagnostic(kept.site, Severity.WARNING, "every batch is moved to the GPU and kept there", _HELP)


def _is_one_batch(facts: Facts, move: Value) -> bool:
    """It came out of a loader or a model, or is a piece of something larger."""
    if move.context.forward is not None or any(each.op in operations.SPLITS for each in extents.sources(move)):
        return True
    return any(
        each.op == "element"
        or (each.link is Link.APPLIED and each.call and facts.graphs.roles.of(each.call) is Kind.MODULE)
        for each in extents.sources(move)
    )


def _moved_batch(value: Value, moves: set[Value]) -> Value | None:
    """Of a pair from a loader, the first is the data; the second may be only labels."""
    found = [each for each in upstream([value], extents.same_rows) if each in moves and not extents.is_small(each)]
    return (
        next((each for each in found if plain(each.inputs[0]).key in (None, Item(0))), None)
        if all(each.inputs for each in found)
        else None
    )
