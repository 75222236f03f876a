"""`__getitem__` or `collate_fn` uses CUDA while the loader has workers.

## Why it matters

Each worker is a process of its own. A forked one cannot use CUDA and raises. A spawned one creates its own CUDA
context, of several hundred MiB, and holds its prefetched batches on the card too.

## Example

```python
class Rows(Dataset):
    def __getitem__(self, i):
        return torch.load(f"{i}.pt").cuda()


loader = DataLoader(Rows(), batch_size=32, num_workers=8)
```

## Use instead

```python
class Rows(Dataset):
    def __getitem__(self, i):
        return torch.load(f"{i}.pt")


loader = DataLoader(Rows(), batch_size=32, num_workers=8, pin_memory=True)
```

## When it stays silent

No loader of that data set has a constant number of workers above zero.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.events import Call
from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Closure,
    Instance,
    Value,
    literal,
    options,
)
from memlint.knowledge import data, hints
from memlint.rulekit import Diagnostic, Label, Severity, rule
from memlint.source import nodes as n


@rule("MEM307", "cuda-in-worker", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for loader in facts.calls(data.DATA_LOADER):
        workers = literal(loader.argument(5, "num_workers"))
        if not isinstance(workers, int) or workers <= 0:
            continue
        in_workers = _functions_run_by(loader)
        for move in facts.devices.moves:
            if any(frame.function in in_workers for frame in move.context.frames()) and not _follows_a_tensor(move):
                yield Diagnostic(
                    move.site,
                    Severity.WARNING,
                    f"this uses CUDA in each of the loader's {workers} worker processes",
                    "return CPU tensors, and move each batch in the training loop",
                    [Label(loader.site, "the workers are started here")],
                )


def _follows_a_tensor(move: Value) -> bool:
    """`.to(other.device)` uses CUDA only where `other` did first."""
    device = move.call.argument(0 if move.call.method else None, "device") if move.call else None
    if device is None or not isinstance(device.node, n.Attribute) or device.node.name != "device":
        return False
    return not hints.suggests(n.last_name(device.node.base), hints.SETTINGS | hints.MODEL)


def _functions_run_by(loader: Call) -> list[n.Node]:
    given = [
        each
        for value in (loader.argument(0, "dataset"), loader.keywords.get("collate_fn"))
        if value
        for each in options(value)
    ]
    methods = [each.of.find("__getitem__") for each in given if isinstance(each, Instance)]
    return [*(each[1] for each in methods if each), *(each.function for each in given if isinstance(each, Closure))]
