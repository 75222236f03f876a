"""A running total is built from tensors that still carry their autograd graph.

## Why it matters

Each sum links to the graph of every term so far. Where no `backward()` has run, as in validation, that is every
activation of every batch. After a plain `backward()` only graph nodes are left, in host memory, and the finding is a
warning. It is an error again if the graph is retained, the input requires grad, or the term is a metric that
`backward()` did not pass through. It is a note in a loop that only counts, which may go over the time steps of one
sequence.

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

The total is itself backpropagated, or returned as the objective. The term is a number, a count from `argmax` or a
comparison, or is added under `no_grad`.

## Fix

Adds `.item()` where the term is proved to be one number and the total is only printed or logged, and `.detach()`
otherwise. It is safe where the term is proved to be a tensor, and every later use of the total is in view and cannot
tell the difference. There is none where a later use needs the graph.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.retention import Way
from memlint.rulekit import Diagnostic, graph_report, rule


@rule("MEM101", "accumulated-graph", "error, warning or note", has_fix=True)
def check(facts: Facts) -> Iterator[Diagnostic]:
    for growth in facts.growths:
        if growth.way is Way.SUMMED:
            yield graph_report.diagnose(facts, growth, does="keeps", instead="add")
