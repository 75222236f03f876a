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

The tensor holds file names, a table, or one of the small data sets that come with Keras.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts import extents
from memlint.analysis.facts.facts import Facts
from memlint.rulekit import Diagnostic, Label, Severity, rule


@rule("MEM504", "tf-dataset-in-memory", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.calls("tensorflow.data.Dataset.from_tensor_slices", "tensorflow.constant"):
        source = extents.loaded_whole(call.arguments[0]) if call.arguments else None
        if source is not None and not source.op.startswith(("pandas.", "keras.")):
            yield Diagnostic(
                call.site,
                Severity.NOTE,
                "the whole array is copied into one tensor",
                "slice file names and load in `map`, or use `from_generator`",
                [Label(source.site, "it is loaded here")],
            )
