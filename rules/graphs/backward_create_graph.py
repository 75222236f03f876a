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

`torch.autograd.grad` is used in its place.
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
from memlint.rulekit.terms import Backward, is_literal, literal, retention, written_loops
from memlint.rulekit.terms import nodes as n

exempt = Exemptions[Backward]()


@rule("MEM105", "backward-create-graph", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    for backward in facts.backwards:
        if backward.call and backward.fills_grad and literal(backward.call.keywords.get("create_graph")) is True:
            yield exempt(facts, backward, backward.site) or Diagnostic(
                backward.site,
                Severity.WARNING,
                "each `.grad` keeps the graph of every step, as nothing sets it to None",
                "use `torch.autograd.grad(..., create_graph=True)`, or call `zero_grad()` after each step",
            )


@exempt.when("not-repeated", "no loop in view repeats the call, or only its first passes do")
def not_repeated(facts: Facts, backward: Backward) -> bool:
    return all(retention.is_in_first_passes(backward.context, each) for each in written_loops(backward.context))


@exempt.when(
    "gradients-are-cleared", "`zero_grad()` is called or `.grad` is set, in the file or on the way to the call"
)
def gradients_are_cleared(facts: Facts, backward: Backward) -> bool:
    reached = [each.node for each in facts.method_calls("zero_grad", inside=backward.context.root)]
    calls = [each for each in (*reached, *facts.module.calls_named("zero_grad")) if isinstance(each, n.Call)]
    calls = [each for each in calls if not _runs_only_before(backward, each)]
    sets_to_none = any(not is_literal(each.argument("set_to_none", 0), False) for each in calls)
    return sets_to_none or any(
        "grad" in each.assigned_attributes for each in facts.module.scopes_by_word.get("grad", ())
    )


def _runs_only_before(backward: Backward, call: n.Call) -> bool:
    """It stands above the outermost loop, in the function that has that loop."""
    *_, loop = written_loops(backward.context)
    return call in loop.context.frame.scope.calls and call.start < loop.node.start
