"""A whole loaded array goes into `from_tensor_slices` or `tf.constant`.

## Why it matters

The array is copied into one tensor, which TensorFlow may place on the GPU, and which in graph mode cannot exceed
2 GiB.

## Example

```python
dataset = tf.data.Dataset.from_tensor_slices(np.load("images.npy"))
```

## Use instead

```python
dataset = tf.data.Dataset.from_tensor_slices(paths).map(tf.io.read_file)
```

## When it stays silent

The tensor holds file names.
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
from memlint.rulekit.terms import Tag, Value, extents

exempt = Exemptions[Value]()


@rule("MEM504", "tf-dataset-in-memory", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls("tensorflow.data.Dataset.from_tensor_slices", "tensorflow.constant"):
        if call.arguments and (source := extents.loaded_whole(call.arguments[0])) is not None:
            yield exempt(facts, source, call.site) or Diagnostic(
                call.site,
                Severity.NOTE,
                "the whole array is copied into one tensor",
                "slice file names and load in `map`, or use `from_generator`",
                [Label(source.site, "it is loaded here")],
            )


@exempt.when("small-data", "the data is a table, or one of the small data sets that come with Keras")
def small_data(facts: Facts, source: Value) -> bool:
    return not source.model.tags.isdisjoint({Tag.READS_TABLE, Tag.BUNDLED_DATA})
