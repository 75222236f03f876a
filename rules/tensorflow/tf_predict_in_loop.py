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

The object is not known to be a Keras model. The input is the same in each pass.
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
from memlint.rulekit.terms import Call, Tag, all_inputs, birth, options, plain, upstream, written_loops

exempt = Exemptions[Call]()


@rule("MEM503", "tf-predict-in-loop", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.method_calls("predict"):
        loop = next(written_loops(call.context), None)
        if loop is None or call.receiver is None or not call.arguments:
            continue
        models = [each for each in options(call.receiver) if facts.has_tag(each, Tag.KERAS_MODEL)]
        if models and not loop.encloses(birth(models[0])) and loop.encloses(plain(call.arguments[0]).context):
            yield exempt(facts, call, call.site) or Diagnostic(
                call.site,
                Severity.NOTE,
                "`predict` sets up a whole data pipeline on every pass of the loop",
                "call the model itself: `model(x, training=False)`",
            )


@exempt.when("epochs", "the loop also fits the model, and not to targets that it has just predicted")
def epochs(facts: Facts, call: Call) -> bool:
    fits = facts.method_calls("fit", inside=next(written_loops(call.context)))
    fitted_to = upstream([each for fit in fits for each in fit.values], all_inputs)
    return bool(fits) and all(each is not call.result for each in fitted_to)
