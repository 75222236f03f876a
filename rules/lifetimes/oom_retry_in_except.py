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

The block only cleans up or skips the batch, or it falls back to the CPU.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.rulekit import Diagnostic, Label, Place, Severity, rule
from memlint.source import nodes as n

_OUT_OF_MEMORY = r"OutOfMemoryError|(?i:out of memory)"


@rule("MEM404", "oom-retry-in-except", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    reported: set[n.Node] = set()
    for event in sorted([*facts.steps.forwards, *facts.trace.backwards], key=lambda each: each.time):
        for handler in (each.node for each in event.context.branches() if each.is_handler):
            site = next(
                (
                    each
                    for each in event.site.call_path()
                    if each.module is facts.module and handler.contains(each.node)
                ),
                None,
            )
            if site is None or handler in reported or not isinstance(handler, n.Arm):
                continue
            if facts.written.mentions(_OUT_OF_MEMORY, handler) and not facts.written.mentions(
                r"cpu\(|[\"']cpu|clear_frames|__traceback__", handler
            ):
                reported.add(handler)
                yield Diagnostic(
                    site,
                    Severity.WARNING,
                    "this retry runs while the exception still holds the tensors of the failed attempt",
                    "set a flag in the `except` block, and retry after it",
                    [Label(Place(handler.test or handler, facts.module), "the error is caught here")],
                )
