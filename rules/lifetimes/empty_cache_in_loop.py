"""`torch.cuda.empty_cache()` is called on every step.

## Why it matters

It frees no live tensor, so it cures no leak. It gives cached blocks back to the driver, and the next step has to wait
for the GPU and ask for them again.

## Example

```python
def train(model, loader):
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
        torch.cuda.empty_cache()
```

## Use instead

```python
def train(model, loader):
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
```

## When it stays silent

The call is made once an epoch, under a condition, or in an error handler.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Repetition
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import is_called_each_step, repeating
from memlint.rulekit import Diagnostic, Severity, rule


@rule("MEM409", "empty-cache-in-loop", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.calls("torch.cuda.empty_cache"):
        loop = next(repeating(call.context), None)
        if loop is None or not call.context.is_always_run_by(loop):
            continue
        is_step = loop.repetition is Repetition.WRITTEN and facts.steps.is_batch_loop(loop)
        if is_step or is_called_each_step(loop):
            yield Diagnostic(
                call.site,
                Severity.NOTE,
                "`empty_cache()` on every step frees no live tensor, and slows the next step down",
                "remove it; if memory grows from step to step, a tensor is being kept",
            )
