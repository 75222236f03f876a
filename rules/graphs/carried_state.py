"""Recurrent state, running statistics or a memory bank feeds the next step without `detach`.

## Why it matters

The graph of each step is chained to that of the step before, so none is ever freed. Usually the second `backward()`
raises. With `retain_graph=True`, or where the state is only a statistic, memory grows quietly and each step is slower
than the last.

It is a note, as in research code the chain often turns out to be short, reset out of view or free of activations.
`memlint run` shows whether it grows.

## Example

```python
def train(chunks):
    rnn, state = nn.GRU(64, 64), None
    for x, y in chunks:
        out, state = rnn(x, state)
        F.mse_loss(out, y).backward(retain_graph=True)
```

## Use instead

```python
def train(chunks):
    rnn, state = nn.GRU(64, 64), None
    for x, y in chunks:
        out, state = rnn(x, state)
        F.mse_loss(out, y).backward()
        state = state.detach()
```

## When it stays silent

The state is reset or detached in the loop. A module's attribute is reset anywhere in the project, outside a
constructor. The loop unrolls time inside one step.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.retention import Way
from memlint.rulekit import Diagnostic, Severity, graph_report, rule


@rule("MEM103", "carried-state", "note", comes_before=("MEM101", "MEM102"))
def check(facts: Facts) -> Iterator[Diagnostic]:
    for growth in facts.growths:
        if growth.way is Way.FED_BACK:
            yield Diagnostic(
                graph_report.place_of(growth),
                Severity.NOTE,
                f"{graph_report.holder_of(growth)} carries its graph into the next step, so the graphs of "
                "all steps form one chain",
                "call `.detach()` on the new value before it is kept, or update it under `torch.no_grad()`",
                graph_report.labels_of(growth),
            )
