"""Keras models are built and fitted in a loop, without `clear_session`.

## Why it matters

Keras keeps global state for every model and layer that it has built, so memory grows with each fold or trial. It is
a note, as a few passes or small models cost next to nothing.

## Example

```python
def search(x, y, widths):
    for width in widths:
        model = keras.Sequential([keras.layers.Dense(width)])
        model.fit(x, y)
```

## Use instead

```python
def search(x, y, widths):
    for width in widths:
        keras.backend.clear_session()
        model = keras.Sequential([keras.layers.Dense(width)])
        model.fit(x, y)
```

## When it stays silent

The loop only adds layers, or has at most five literal passes. The file calls `clear_session`.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import has_few_passes, written_loops
from memlint.analysis.values import (
    Instance,
    options,
)
from memlint.knowledge import tensorflow
from memlint.rulekit import Diagnostic, Label, Severity, rule


@rule("MEM501", "tf-model-in-loop", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    if facts.written.mentions("clear_session") or "clear_session" in facts.trace.calls:
        return
    for fit in facts.method_calls("fit", "fit_generator", "train_on_batch"):
        for model in options(fit.receiver) if fit.receiver is not None else ():
            loop = next((each for each in written_loops(model.context) if each.encloses(fit.context)), None)
            if (
                loop is not None
                and not has_few_passes(loop)
                and tensorflow.is_model(model.op, model.of.outside_bases if isinstance(model, Instance) else ())
            ):
                site = model.site.within(loop.context.frame)
                yield Diagnostic(
                    site,
                    Severity.NOTE,
                    "each pass builds a new Keras model, and Keras keeps state for all the earlier ones",
                    "call `keras.backend.clear_session()` at the top of the loop",
                    [Label(fit.site, "it is fitted here")],
                )
