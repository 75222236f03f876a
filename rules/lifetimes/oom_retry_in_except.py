"""The retry runs inside the `except` block that caught the out-of-memory error.

## Why it matters

While the block runs, the exception holds its traceback, and that holds every tensor of the failed attempt. The retry
starts with the card still full, and `empty_cache()` cannot free any of it.

## Example

```python
def step(model, x):
    try:
        model(x).sum().backward()
    except torch.cuda.OutOfMemoryError:
        for half in x.chunk(2):
            model(half).sum().backward()
```

## Use instead

```python
def step(model, x):
    try:
        model(x).sum().backward()
        return
    except torch.cuda.OutOfMemoryError:
        pass
    for half in x.chunk(2):
        model(half).sum().backward()
```

## When it stays silent

The block only cleans up, or skips the batch.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Place,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import nodes as n
from memlint.rulekit.terms import texts_in, words_in

exempt = Exemptions[n.Arm]()


@rule("MEM404", "oom-retry-in-except", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    seen: set[n.Node] = set()
    for event in sorted([*facts.loops.forwards, *facts.trace.backwards], key=lambda each: each.time):
        for handler in (each.node for each in event.context.branches() if each.is_handler and each.node not in seen):
            own = (
                each for each in event.site.call_path() if each.module is facts.module and handler.contains(each.node)
            )
            if (site := next(own, None)) is None or not isinstance(handler, n.Arm):
                continue
            seen.add(handler)
            if "OutOfMemoryError" in words_in(handler) or any(
                "out of memory" in each.lower() for each in texts_in(handler)
            ):
                yield exempt(facts, handler, site) or Diagnostic(
                    site,
                    Severity.WARNING,
                    "this retry runs while the exception still holds the tensors of the failed attempt",
                    "set a flag in the `except` block, and retry after it",
                    [Label(Place(handler.test or handler, facts.module), "the error is caught here")],
                )


@exempt.when("falls-back", "the block falls back to the CPU, or clears the traceback first")
def falls_back(facts: Facts, handler: n.Arm) -> bool:
    return not words_in(handler).isdisjoint({"cpu", "clear_frames", "__traceback__"}) or "cpu" in texts_in(handler)
