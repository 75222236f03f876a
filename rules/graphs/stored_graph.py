"""A list, dict, buffer or slice collects tensors that still carry their autograd graph.

## Why it matters

Each stored tensor keeps its graph alive. `.cpu()` and `.clone()` do not help: the copy points back at the graph, and
so at the activations on the GPU. A scalar or a host copy of scores that a plain `backward()` has passed through keeps
only graph nodes, in host memory, and that is a warning. It is a note where nothing shows that the loop goes over data
or training steps, and where some steps empty the collection.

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

What is stored has no graph. One slot is overwritten. A `deque` holds at most 16 items.

## Fix

Adds `.item()` or `.detach()` to a scalar, as MEM101 does and with the same proof. Anything larger gets
`.detach().cpu()`, which is unsafe, as later code may expect it on the GPU. Where such code is in view, it gets
`.detach()` alone.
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

exempt = Exemptions(graph_exemptions.of_any_kept_graph, graph_exemptions.of_module_state)


@rule(
    "MEM102",
    "stored-graph",
    "error, warning or note",
    exempt,
    has_fix=True,
    comes_before=("MEM401", "MEM402"),
    asks_callers=True,
)
def check(facts: Facts) -> Verdicts:
    stored = [
        each for each in facts.kept_graphs if each.how is Accumulation.STORED and each.setting is not Setting.HOOK
    ]
    return graph_report.judge(facts, stored, exempt, partial(graph_report.diagnose, does="stores", instead="store"))


@exempt.when("collection-is-trained", "the collection is backpropagated, as the log-probabilities of an episode are")
def collection_is_trained(facts: Facts, stored: KeptGraph) -> bool:
    return stored.setting is Setting.TRAINING and stored.is_differentiated
