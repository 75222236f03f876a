"""Keras `predict` is called for each sample or frame.

## Why it matters

`predict` is meant for whole data sets. It sets up a data pipeline and callbacks on every call, which is slow, and in
several TensorFlow releases leaks host memory.

## Example

```python
model = keras.models.load_model("model.keras")
for frame in frames:
    print(model.predict(frame[None]))
```

## Use instead

```python
model = keras.models.load_model("model.keras")
for frame in frames:
    print(model(frame[None], training=False))
```

## When it stays silent

The object is not known to be a Keras model. The input is the same in each pass, or the loop also fits the model.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.values import (
    Instance,
    birth,
    options,
    plain,
)
from memlint.knowledge import tensorflow
from memlint.rulekit import Diagnostic, Severity, rule


@rule("MEM503", "tf-predict-in-loop", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.method_calls("predict"):
        loop = next(written_loops(call.context), None)
        if loop is None or call.receiver is None or not call.arguments:
            continue
        models = [
            each
            for each in options(call.receiver)
            if tensorflow.is_model(each.op, each.of.outside_bases if isinstance(each, Instance) else ())
        ]
        is_epoch = any(loop.encloses(each.context) for each in facts.method_calls("fit"))
        if (
            models
            and not loop.encloses(birth(models[0]))
            and not is_epoch
            and loop.encloses(plain(call.arguments[0]).context)
        ):
            yield Diagnostic(
                call.site,
                Severity.NOTE,
                "`predict` sets up a whole data pipeline on every pass of the loop",
                "call the model itself: `model(x, training=False)`",
            )
