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

The list holds plain numbers.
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
from memlint.rulekit.terms import (
    Accumulation,
    Instance,
    Kind,
    Op,
    Retention,
    Value,
    is_called_each_step,
    is_ever_reset,
    retention,
)

exempt = Exemptions[Retention]()


@rule("MEM402", "uncleared-epoch-state", "warning", exempt, comes_before=("MEM401",))
def check(facts: Facts) -> Verdicts:
    for kept in retention.through_containers(facts.trace, _is_data_of_a_hook):
        root = kept.loop.context.root
        is_attribute = root.frame is not None and any(cell.holder is root.frame.receiver for cell in kept.cells)
        if (
            is_attribute
            and is_called_each_step(kept.loop)
            and kept.how is Accumulation.STORED
            and kept.contents[0].op is Op.LIST
        ):
            yield exempt(facts, kept, kept.site) or Diagnostic(
                kept.site,
                Severity.WARNING,
                f"`{kept.holder_text}` is never emptied, so it grows with every epoch",
                f"call `{kept.holder_text}.clear()` at the end of the epoch",
            )


def _is_data_of_a_hook(value: Value) -> bool:
    parts = value.inputs if value.op is Op.SNAPSHOT else [value]
    return value.context.root.hook is not None and any(each.kind is not Kind.PLAIN for each in parts)


@exempt.when("runs-once", "only a hook that runs for one epoch fills it, such as `test_step`")
def runs_once(facts: Facts, kept: Retention) -> bool:
    hook = kept.loop.context.root.hook
    return hook is not None and hook.once


@exempt.when("emptied", "the project clears or replaces the list, outside a constructor")
def emptied(facts: Facts, kept: Retention) -> bool:
    return is_ever_reset(facts, kept)


@exempt.when("may-be-a-number", "a callback keeps it, and nothing shows that it is more than a number")
def may_be_a_number(facts: Facts, kept: Retention) -> bool:
    is_on_module = any(isinstance(cell.holder, Instance) and cell.holder.kind is Kind.MODULE for cell in kept.cells)
    is_tensor = kept.term.call is not None and kept.term.effect is not None and not facts.sizes.is_scalar(kept.term)
    return not is_on_module and not is_tensor
