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

The call is made once an epoch.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Call, Loop, Repetition, birth, is_called_each_step, repeating

exempt = Exemptions[Call]()


@rule("MEM409", "empty-cache-in-loop", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls("torch.cuda.empty_cache"):
        if (loop := next(repeating(call.context), None)) is None:
            continue
        if is_called_each_step(loop) or _is_over_steps(facts, loop):
            yield exempt(facts, call, call.site) or Diagnostic(
                call.site,
                Severity.NOTE,
                "`empty_cache()` on every step frees no live tensor, and slows the next step down",
                "remove it; if memory grows from step to step, a tensor is being kept",
            )


def _is_over_steps(facts: Facts, loop: Loop) -> bool:
    is_given_data = any(loop.encloses(birth(each)) for call in facts.loops.forwards_in(loop) for each in call.values)
    is_step = loop.repetition is Repetition.WRITTEN and facts.loops.is_batch_loop(loop)
    return is_step and (facts.loops.trains(loop) or is_given_data)


@exempt.when("conditional", "the call stands under a condition, or in an error handler")
def conditional(facts: Facts, call: Call) -> bool:
    return not call.context.is_always_run_by(next(repeating(call.context)))
