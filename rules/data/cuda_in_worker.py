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

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Call, Closure, Instance, Partial, Value, hints, literal, options, torch_names
from memlint.rulekit.terms import nodes as n

exempt = Exemptions[Value]()


@rule("MEM307", "cuda-in-worker", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    loaders: dict[n.Node | None, tuple[Call, int]] = {}
    for loader in facts.calls(torch_names.DATA_LOADER):
        if isinstance(workers := literal(loader.argument(5, "num_workers")), int) and workers > 0:
            loaders = dict.fromkeys(_functions_run_by(loader), (loader, workers)) | loaders
    for move in facts.devices.moves if loaders else ():
        for loader, workers in [loaders[each.function] for each in move.context.frames() if each.function in loaders][
            :1
        ]:
            yield exempt(facts, move, move.site) or Diagnostic(
                move.site,
                Severity.WARNING,
                f"this uses CUDA in each of the loader's {workers} worker processes",
                "return CPU tensors, and move each batch in the training loop",
                [Label(loader.site, "the workers are started here")],
            )


def _functions_run_by(loader: Call) -> Iterator[n.Node]:
    for given, method in (
        (loader.argument(0, "dataset"), "__getitem__"),
        (loader.keywords.get("collate_fn"), "__call__"),
    ):
        for each in options(given) if given else ():
            function = each.made.arguments[0] if isinstance(each, Partial) else each
            if isinstance(function, Closure):
                yield function.function
            elif isinstance(function, Instance) and (found := function.of.find(method)) is not None:
                yield found[1]


@exempt.when("follows-a-tensor", "`.to(other.device)` uses CUDA only where `other` did first")
def follows_a_tensor(facts: Facts, move: Value) -> bool:
    device = move.call.argument(0 if move.call.method else None, "device") if move.call else None
    if device is None or not isinstance(device.node, n.Attribute) or device.node.name != "device":
        return False
    return not hints.suggests(n.last_name(device.node.base), hints.SETTINGS | hints.MODEL)
