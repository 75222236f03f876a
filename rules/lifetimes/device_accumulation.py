"""The outputs of all batches pile up on the GPU.

## Why it matters

`no_grad` and `detach` drop the graph, not the tensor. The outputs for a whole data set then stay on the card, and
joining them needs as much again. A small slice pins the whole tensor that it views.

It is a warning where the outputs are images, feature maps or a language model's logits, and a note where their size is
unknown.

## Example

```python
@torch.no_grad()
def predict(model, loader):
    model.eval()
    outputs = []
    for x in loader:
        outputs.append(model(x.cuda()))
    return torch.cat(outputs)
```

## Use instead

```python
@torch.no_grad()
def predict(model, loader):
    model.eval()
    outputs = []
    for x in loader:
        outputs.append(model(x.cuda()).cpu())
    return torch.cat(outputs)
```

## When it stays silent

What is kept is a scalar, labels or class indices. The loop decodes one sequence, or splits up one batch.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.rulekit import Diagnostic, Label, Place, Severity, quoted, rule
from memlint.source import nodes as n


@rule("MEM401", "device-accumulation", "warning or note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for pile in facts.device_piles:
        is_large = facts.sizes.is_large(pile.tensor)
        holder = (
            quoted(Place(pile.kept.holder_node, pile.kept.site.module))
            if not isinstance(pile.kept.holder_node, n.Comprehension)
            else "this comprehension"
        )
        yield Diagnostic(
            pile.kept.site,
            Severity.WARNING if is_large else Severity.NOTE,
            f"{holder} keeps the output of every batch on the GPU",
            "call `.cpu()` on each output before it is kept",
            [Label(pile.forward.site, "it is computed here")],
        )
