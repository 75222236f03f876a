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

Training is not batched either. The data is a table or a toy set. The file trains a graph network. The loader's one
batch never reaches a model.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.events import Call
from memlint.analysis.facts import extents
from memlint.analysis.facts.devices import Device
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import varies_with, written_loops
from memlint.analysis.values import (
    identity,
    upstream,
)
from memlint.knowledge import data
from memlint.rulekit import Diagnostic, Label, Severity, rule

_HELP = "run it in batches, and join the results on the CPU"


@rule("MEM302", "full-batch-forward", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    if not facts.steps.forwards or facts.is_graph_learning:
        return
    for loader in facts.calls(data.DATA_LOADER):
        if extents.is_whole_as_one_batch(loader) and not extents.is_small(loader.values[0]):
            drawn = [
                each
                for each in upstream(
                    [value for call in facts.steps.forwards for value in call.values], extents.same_rows
                )
                if each.op == "element"
            ]
            if any(each.owner is loader.result for each in drawn):
                yield Diagnostic(
                    loader.site, Severity.NOTE, "this loader gives the model the whole data set as one batch", _HELP
                )
    for call in facts.steps.forwards if facts.devices.moves else ():
        source = extents.loaded_whole(call.arguments[0]) if call.arguments and call.context.root.counts else None
        is_table = source is not None and source.op.startswith(("pandas.", "numpy.loadtxt", "numpy.genfromtxt"))
        if source is None or is_table or facts.devices.of(call.arguments[0]) is not Device.ACCELERATOR:
            continue
        is_read_each_pass = any(varies_with(source, loop) for loop in written_loops(source.context))
        if not is_read_each_pass and (batched := _batched_training(facts, call)) is not None:
            yield Diagnostic(
                call.site,
                Severity.NOTE,
                "the whole split goes through the model at once, though training takes it in batches",
                _HELP,
                [Label(source.site, "it is loaded here"), Label(batched.site, "training is batched here")],
            )


def _batched_training(facts: Facts, whole: Call) -> Call | None:
    assert whole.receiver is not None
    for call in facts.steps.forwards:
        loop = next(written_loops(call.context), None)
        is_same_model = call.receiver is not None and identity(call.receiver) is identity(whole.receiver)
        if (
            is_same_model
            and loop is not None
            and not loop.encloses(whole.context)
            and facts.steps.trains(loop)
            and facts.steps.feeds_model(loop)
        ):
            return call
    return None
