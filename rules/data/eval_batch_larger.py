"""The evaluation batch is more than 8 times the training batch.

## Why it matters

Without a graph a batch needs less memory, but seldom that much less. Evaluation then sets the peak, and fails only
after the first epoch has been trained.

## Example

```python
def loaders(train_set, val_set):
    return DataLoader(train_set, 16, shuffle=True), DataLoader(val_set, 1024)
```

## Use instead

```python
def loaders(train_set, val_set):
    return DataLoader(train_set, 16, shuffle=True), DataLoader(val_set, 32)
```

## When it stays silent

The sizes are not constants, or one is not a constant multiple of the other.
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
from memlint.rulekit.terms import Call, Root, Value, literal, torch_names

_LARGEST_FACTOR = 8


@rule("MEM303", "eval-batch-larger", "note", Exemptions())
def check(facts: Facts) -> Verdicts:
    shuffled: dict[Root, dict[object, Call]] = {}
    for loader in facts.calls(torch_names.DATA_LOADER):
        if literal(loader.argument(2, "shuffle")) is True:
            size = loader.argument(1, "batch_size")
            shuffled.setdefault(loader.context.root, {}).setdefault(
                size if literal(size) is ... else literal(size), loader
            )
    for loader in facts.calls(torch_names.DATA_LOADER):
        shuffle = loader.argument(2, "shuffle")
        if (shuffle is not None and literal(shuffle) is not False) or "sampler" in loader.keywords:
            continue
        training = list(shuffled.get(loader.context.root, {}).values())
        factors = [_factor(loader.argument(1, "batch_size"), each.argument(1, "batch_size")) for each in training]
        if factors and min(factors) > _LARGEST_FACTOR:
            yield Diagnostic(
                loader.site,
                Severity.NOTE,
                f"this batch is {min(factors):.0f} times the training batch, so evaluation may set the peak",
                "use 2 to 4 times the training batch",
                [Label(training[0].site, "the training batch is set here")],
            )


def _factor(larger: Value | None, smaller: Value | None) -> float:
    a, b = literal(larger), literal(smaller)
    if isinstance(a, int) and isinstance(b, int):
        return a / b if 0 < b < 2**32 > a else 0
    if larger is not None and larger.op == "mul" and smaller in larger.inputs:
        return max((each for each in map(literal, larger.inputs) if isinstance(each, int) and each < 2**32), default=0)
    return 0
