"""`retain_graph=True` is set on the last backward pass through a graph.

## Why it matters

The activations then live until the next step has built its own, so two graphs are in memory at the peak. The flag is
often added to silence "Trying to backward through the graph a second time", whose cause is a missing `detach`.

## Example

```python
def train(model, loader, optimizer):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward(retain_graph=True)
        optimizer.step()
```

## Use instead

```python
def train(model, loader, optimizer):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
```

## When it stays silent

A later backward shares part of the graph. Part of the graph was built before the loop, or is handed in, returned or
stored. The other arm of an `if` does without the flag. The loop neither draws batches nor steps an optimizer.

## Fix

Drops the argument. It is unsafe: a model out of view may keep state that needs it.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.rulekit import Diagnostic, Fix, Place, Severity, edits, rule
from memlint.source import nodes as n


@rule("MEM104", "needless-retain-graph", "warning", has_fix=True)
def check(facts: Facts) -> Iterator[Diagnostic]:
    for backward in facts.last_backwards:
        node = backward.node
        if isinstance(node, n.Call) and (argument := node.argument("retain_graph")) is not None:
            removal = edits.without_argument(backward.site.module, node, argument)
            yield Diagnostic(
                Place(argument, backward.site.module),
                Severity.WARNING,
                "nothing goes through this graph again, yet `retain_graph` keeps its activations for as "
                "long as the loss lives",
                "remove `retain_graph=True`; if `backward()` then raises, a tensor from an earlier step "
                "lacks a `.detach()`",
                fix=Fix("Remove `retain_graph=True`", [removal], is_safe=False),
            )
