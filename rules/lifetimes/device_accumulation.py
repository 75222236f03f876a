"""The outputs of all batches pile up on the GPU.

## Why it matters

`no_grad` and `detach` drop the graph, not the tensor. The outputs for a whole data set then stay on the card, and
joining them needs as much again. A small slice pins the whole tensor that it views.

It is a warning where the outputs are images, feature maps or a language model's logits, and a note where their size is
unknown.

`.cpu()` alone breaks code that later gives the outputs to a model, or combines them with a tensor on the GPU. Where
such a use is in view, the finding marks it.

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
from memlint.analysis.facts.piles import use_on_device
from memlint.rulekit import Diagnostic, Label, Place, Severity, quoted, rule
from memlint.source import nodes as n

_HELP = (
    "call `.cpu()` on each tensor before it is kept, and `.to(device)` wherever it later meets a GPU tensor or model"
)
_HELP_WHERE_NEEDED = (
    "a later step needs the outputs on the GPU: do that step batch by batch, or keep them with `.cpu()` and move "
    "them back there with `.to(device)`"
)


@rule("MEM401", "device-accumulation", "warning or note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for pile in facts.device_piles:
        is_large = facts.sizes.is_large(pile.tensor)
        holder = (
            quoted(Place(pile.kept.holder_node, pile.kept.site.module))
            if not isinstance(pile.kept.holder_node, n.Comprehension)
            else "this comprehension"
        )
        needed_at = use_on_device(facts, pile.kept)
        labels = [Label(pile.forward.site, "it is computed here")]
        yield Diagnostic(
            pile.kept.site,
            Severity.WARNING if is_large else Severity.NOTE,
            f"{holder} keeps the output of every batch on the GPU",
            _HELP_WHERE_NEEDED if needed_at else _HELP,
            [*labels, Label(needed_at, "this needs it on the GPU")] if needed_at else labels,
        )
