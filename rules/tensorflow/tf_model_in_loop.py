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

The loop only adds layers.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Loop, Tag, has_few_passes, options, written_loops

exempt = Exemptions[Loop]()


@rule("MEM501", "tf-model-in-loop", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for fit in facts.method_calls("fit", "fit_generator", "train_on_batch"):
        for model in options(fit.receiver) if fit.receiver is not None else ():
            loop = next((each for each in written_loops(model.context) if each.encloses(fit.context)), None)
            if loop is not None and facts.has_tag(model, Tag.KERAS_MODEL):
                path = [
                    each
                    for each in model.site.call_path()
                    if loop.encloses(each.context) and each.node is not loop.node
                ]
                yield exempt(facts, loop, path[-1]) or Diagnostic(
                    path[-1],
                    Severity.NOTE,
                    "each pass builds a new Keras model, and Keras keeps state for all the earlier ones",
                    "call `keras.backend.clear_session()` at the top of the loop",
                    [Label(fit.site, "it is fitted here")],
                )


@exempt.when("session-is-cleared", "the file, or what it calls, uses `clear_session`")
def session_is_cleared(facts: Facts, loop: Loop) -> bool:
    return facts.module.mentions("clear_session") or bool(facts.trace.named("clear_session"))


@exempt.when("few-passes", "the loop has at most five literal passes")
def few_passes(facts: Facts, loop: Loop) -> bool:
    return has_few_passes(loop)
