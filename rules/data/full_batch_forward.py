"""A whole split goes through the model at once.

## Why it matters

Activations grow with the number of samples, also under `no_grad`. Training in batches fits, and then the first
evaluation runs out of memory. It is a note, as the code does not show the size of the split.

## Example

```python
@torch.no_grad()
def predict(model, dataset):
    model.eval()
    for x, _ in DataLoader(dataset, batch_size=len(dataset)):
        print(model(x.cuda()).argmax(1))
```

## Use instead

```python
@torch.no_grad()
def predict(model, dataset):
    model.eval()
    for x, _ in DataLoader(dataset, batch_size=min(len(dataset), 256)):
        print(model(x.cuda()).argmax(1))
```

## When it stays silent

Training is not batched either. The loader's one batch never reaches a model.
"""

from __future__ import annotations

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
    Call,
    Device,
    Op,
    Tag,
    Value,
    extents,
    identity,
    torch_names,
    upstream,
    varies_with,
    written_loops,
)

_HELP = "run it in batches, and join the results on the CPU"
exempt = Exemptions[Value]()


@rule("MEM302", "full-batch-forward", "note", exempt)
def check(facts: Facts) -> Verdicts:
    yield from _loaders_of_one_batch(facts)
    for call in facts.loops.forwards if facts.devices.moves else ():
        source = extents.loaded_whole(call.arguments[0]) if call.arguments and call.context.root.counts else None
        if source is None or facts.devices.of(call.arguments[0]) is not Device.ACCELERATOR:
            continue
        is_read_each_pass = any(varies_with(source, loop) for loop in written_loops(source.context))
        if not is_read_each_pass and (batched := _batched_training(facts, call)) is not None:
            yield exempt(facts, source, call.site) or Diagnostic(
                call.site,
                Severity.NOTE,
                "the whole split goes through the model at once, though training takes it in batches",
                _HELP,
                [Label(source.site, "it is loaded here"), Label(batched.site, "training is batched here")],
            )


def _loaders_of_one_batch(facts: Facts) -> Verdicts:
    if loaders := [each for each in facts.calls(torch_names.DATA_LOADER) if extents.is_whole_as_one_batch(each)]:
        fed = upstream([value for call in facts.loops.forwards for value in call.values], extents.same_rows)
        drawn_from = {each.owner for each in fed if each.op is Op.ELEMENT}
        for loader in (each for each in loaders if each.result in drawn_from):
            yield exempt(facts, loader.values[0], loader.site) or Diagnostic(
                loader.site, Severity.NOTE, "this loader gives the model the whole data set as one batch", _HELP
            )


def _batched_training(facts: Facts, whole: Call) -> Call | None:
    assert whole.receiver is not None
    for call in facts.loops.forwards_of[identity(whole.receiver)]:
        loop = next(written_loops(call.context), None)
        if loop and not loop.encloses(whole.context) and facts.loops.trains(loop) and facts.loops.feeds_model(loop):
            return call
    return None


@exempt.when("graph-network", "the file trains a graph network, which sees all its data at once")
def graph_network(facts: Facts, data: Value) -> bool:
    return facts.is_graph_learning


@exempt.when("small-data", "the data is a table or a toy set")
def small_data(facts: Facts, data: Value) -> bool:
    return Tag.READS_TABLE in data.model.tags or extents.is_small(data)
