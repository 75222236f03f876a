"""A list that a Lightning step fills is never emptied.

## Why it matters

It grows with every epoch. Metrics that are computed from it also mix in the outputs of earlier epochs, and of the
sanity check.

## Example

```python
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.outputs = nn.Linear(8, 8), []

    def validation_step(self, batch, index):
        self.outputs.append(self.net(batch).cpu())
```

## Use instead

```python
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.outputs = nn.Linear(8, 8), []

    def validation_step(self, batch, index):
        self.outputs.append(self.net(batch).cpu())

    def on_validation_epoch_end(self):
        self.outputs.clear()
```

## When it stays silent

The project clears or replaces the list anywhere outside a constructor. It holds plain numbers. Only `test_step` or
`predict_step` fills it, as those run once.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts import retention
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.growth import is_ever_reset
from memlint.analysis.facts.retention import Way
from memlint.analysis.facts.steps import is_called_each_step
from memlint.analysis.values import (
    Instance,
)
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Severity, rule


@rule("MEM402", "uncleared-epoch-state", "warning", comes_before=("MEM401",))
def check(facts: Facts) -> Iterator[Diagnostic]:
    for kept in retention.through_containers(
        facts.trace, lambda value: value.context.root.hook is not None and value.kind is not Kind.PLAIN
    ):
        root = kept.site.context.root
        is_step = root.function is not None and root.function.name.name in ("training_step", "validation_step")
        is_attribute = any(isinstance(cell.holder, Instance) and cell.holder.of.is_lightning for cell in kept.cells)
        if is_step and is_attribute and is_called_each_step(kept.loop) and kept.way is Way.STORED:
            is_list = kept.contents[0].op == "list" and any(
                each.kind is not Kind.PLAIN
                for each in (kept.term.inputs if kept.term.op == "snapshot" else [kept.term])
            )
            if is_list and not is_ever_reset(facts, kept):
                yield Diagnostic(
                    kept.site,
                    Severity.WARNING,
                    f"`{kept.holder_text}` is never emptied, so it grows with every epoch",
                    f"call `{kept.holder_text}.clear()` at the end of the epoch",
                )
