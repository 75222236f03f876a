"""`backward(create_graph=True)` leaves gradients that are never set to None.

## Why it matters

Each parameter's `.grad` then has a graph that points back at the parameter. The next backward adds to it, so the graph
of every step stays alive.

## Example

```python
def curvature(model, loader):
    for x, y in loader:
        F.cross_entropy(model(x), y).backward(create_graph=True)
        yield sum(p.grad.sum().item() for p in model.parameters())
```

## Use instead

```python
def curvature(model, loader):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        grads = torch.autograd.grad(loss, model.parameters(), create_graph=True)
        yield sum(g.sum().item() for g in grads)
```

## When it stays silent

`zero_grad()` is called or `.grad` is set to None, in the file or on the way to the call. The call is not repeated.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.values import (
    literal,
)
from memlint.rulekit import Diagnostic, Severity, rule

_CLEARS_GRADIENTS = r"zero_grad\((?!(set_to_none *= *)?False)|\.grad *= *None"


@rule("MEM105", "backward-create-graph", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for backward in facts.trace.backwards:
        call, context = backward.call, backward.context
        if call is None or not backward.fills_grad or literal(call.keywords.get("create_graph")) is not True:
            continue
        is_repeated = next(written_loops(context), None) is not None
        is_cleared_by_helper = any(
            each.context.root is context.root
            for each in facts.method_calls("zero_grad")
            if each.site.module is not facts.module
        )
        if (
            context.root.counts
            and is_repeated
            and not is_cleared_by_helper
            and not facts.written.mentions(_CLEARS_GRADIENTS)
        ):
            yield Diagnostic(
                backward.site,
                Severity.WARNING,
                "each `.grad` keeps the graph of every step, as nothing sets it to None",
                "use `torch.autograd.grad(..., create_graph=True)`, or call `zero_grad()` after each step",
            )
