"""A running total is built from tensors that still carry their autograd graph.

## Why it matters

Each sum links to the graph of every term so far. Where no `backward()` has run, as in validation, that is every
activation of every batch. After a plain `backward()` only graph nodes are left, in host memory, and the finding is a
warning. It is an error again if the graph is retained, the input requires grad, or the term is a metric that
`backward()` did not pass through. It is a note in a loop that only counts, which may go over the time steps of one
sequence, and for a total that is reset at each update.

## Example

```python
def train(model, loader, optimizer):
    total = 0.0
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss
    print(total)
```

## Use instead

```python
def train(model, loader, optimizer):
    total = 0.0
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(total)
```

## When it stays silent

The term is a number, a count from `argmax` or a comparison, or is added under `no_grad`.

## Fix

Adds `.item()` where the term is proved to be one number and the total is only printed or logged, and `.detach()`
otherwise. It is safe where the term is proved to be a tensor, and every later use of the total is in view and cannot
tell the difference. There is none where a later use needs the graph.
"""

from __future__ import annotations

from functools import partial

from memlint.rulekit import (
    Exemptions,
    Facts,
    Verdicts,
    graph_exemptions,
    graph_report,
    rule,
)
from memlint.rulekit.terms import Accumulation, KeptGraph, Setting

exempt = Exemptions(graph_exemptions.of_any_kept_graph)


@rule(
    "MEM101",
    "accumulated-graph",
    "error, warning or note",
    exempt,
    has_fix=True,
    comes_before=("MEM102",),
    asks_callers=True,
)
def check(facts: Facts) -> Verdicts:
    totals = [
        each for each in facts.kept_graphs if each.how is Accumulation.SUMMED and each.setting is not Setting.HOOK
    ]
    return graph_report.judge(facts, totals, exempt, partial(graph_report.diagnose, does="keeps", instead="add"))


@exempt.when("total-is-trained", "the total is itself backpropagated, or returned as the objective")
def total_is_trained(facts: Facts, total: KeptGraph) -> bool:
    return total.setting is Setting.TRAINING and total.is_differentiated
