"""Each fold or trial builds a model on the GPU, while the earlier ones are kept.

## Why it matters

Every model that is kept holds its weights and its last gradients on the card. The first fold fits, and a later one
does not.

## Example

```python
def cross_validate(folds):
    models = []
    for loader in folds:
        model = torchvision.models.resnet50().cuda()
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
        models.append(model)
    return models
```

## Use instead

```python
def cross_validate(folds):
    models = []
    for loader in folds:
        model = torchvision.models.resnet50().cuda()
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
        models.append(model.cpu())
    return models
```

## When it stays silent

Only numbers leave the loop. The models are built first, and then trained together. The loop goes on using the
whole list.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from memlint.analysis.context import Repetition
from memlint.analysis.facts import retention
from memlint.analysis.facts.devices import Device, destination
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.retention import Retention, Way
from memlint.analysis.values import (
    Value,
    birth,
    identity,
    upstream,
)
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Label, Severity, rule
from memlint.source.comments import without_comments


@rule("MEM406", "model-rebuilt-in-loop", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for kept in retention.through_containers(facts.trace, lambda value: bool(_models_in(value))):
        loop = kept.loop
        if (
            kept.way is not Way.STORED
            or loop.repetition is not Repetition.WRITTEN
            or not facts.steps.trains(loop)
            or facts.steps.is_batch_loop(loop)
            or _is_used_whole(kept)
        ):
            continue
        for model in _models_in(kept.term):
            goes_home = any(
                each.receiver is not None and identity(each.receiver) is model and destination(each) is Device.HOST
                for each in facts.method_calls("cpu", "to")
            )
            if (
                loop.encloses(birth(model))
                and model.op != "deepcopy"
                and facts.devices.holds_module(model)
                and not goes_home
            ):
                yield Diagnostic(
                    kept.site,
                    Severity.WARNING,
                    f"`{kept.holder_text}` keeps the model of every pass on the GPU",
                    "save it to disk or move it with `.cpu()`, and keep only its score",
                    [Label(model.site, "a new model is built here")],
                )


def _is_used_whole(kept: Retention) -> bool:
    """The loop hands the list on or goes over it: the earlier models are part of a cascade or an ensemble."""
    name = re.escape(kept.holder_text)
    text = without_comments(kept.loop.context.frame.module.text(kept.loop.node))
    return re.search(rf"(?<!len)[(,]\s*{name}\s*[,)]|\bin {name}(?![\w.\[])", text) is not None


def _models_in(value: Value) -> list[Value]:
    held = upstream([value], lambda each: each.inputs if each.op == "snapshot" else ())
    return [each for each in map(identity, held) if each.kind is Kind.MODULE]
