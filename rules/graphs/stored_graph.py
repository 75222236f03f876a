"""A list, dict, buffer or slice collects tensors that still carry their autograd graph.

## Why it matters

Each stored tensor keeps its graph alive. `.cpu()` and `.clone()` do not help: the copy points back at the graph, and
so at the activations on the GPU. A scalar that a plain `backward()` has passed through keeps only graph nodes, in host
memory, and that is a warning. It is a note where nothing shows that the loop goes over data or training steps,
and where some steps empty the collection.

## Example

```python
def train(model, loader, optimizer):
    scores = []
    for x, y in loader:
        logits = model(x)
        F.cross_entropy(logits, y).backward()
        optimizer.step()
        scores.append(logits.cpu())
    return torch.cat(scores)
```

## Use instead

```python
def train(model, loader, optimizer):
    scores = []
    for x, y in loader:
        logits = model(x)
        F.cross_entropy(logits, y).backward()
        optimizer.step()
        scores.append(logits.detach().cpu())
    return torch.cat(scores)
```

## When it stays silent

The collection is backpropagated and then reset, as the log-probabilities of an episode are. One slot is overwritten.
A `deque` holds at most 16 items, or old items are popped. The list holds the parts of one step, such as the
tokens of one decoding, and is returned or goes on to a model.

## Fix

Adds `.item()` or `.detach()` to a scalar, as MEM101 does and with the same proof. Anything larger gets
`.detach().cpu()`, which is unsafe, as later code may expect it on the GPU. Where such code is in view, it gets
`.detach()` alone.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.retention import Way
from memlint.rulekit import Diagnostic, graph_report, rule


@rule("MEM102", "stored-graph", "error, warning or note", has_fix=True, comes_before=("MEM401", "MEM402"))
def check(facts: Facts) -> Iterator[Diagnostic]:
    for growth in facts.growths:
        if growth.way is Way.STORED:
            yield graph_report.diagnose(facts, growth, does="stores", instead="store")
