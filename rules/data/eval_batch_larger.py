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

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Value,
    literal,
)
from memlint.knowledge import data
from memlint.rulekit import Diagnostic, Label, Severity, rule

_LARGEST_FACTOR = 8


@rule("MEM303", "eval-batch-larger", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    loaders = facts.calls(data.DATA_LOADER)
    shuffled = [each for each in loaders if literal(each.argument(2, "shuffle")) is True]
    for loader in loaders:
        shuffle = loader.argument(2, "shuffle")
        if (shuffle is not None and literal(shuffle) is not False) or "sampler" in loader.keywords:
            continue
        training = [each for each in shuffled if each.context.root is loader.context.root]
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
