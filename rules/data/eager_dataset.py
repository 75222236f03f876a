"""A `Dataset` constructor decodes every sample file into memory.

## Why it matters

Decoded images and audio are many times the size of their files, and each loader worker may end up with a copy. The
process is then killed for lack of host memory, often with no message.

## Example

```python
class Photos(Dataset):
    def __init__(self, paths):
        self.images = [torchvision.io.read_image(path) for path in paths]

    def __getitem__(self, i):
        return self.images[i]
```

## Use instead

```python
class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __getitem__(self, i):
        return torchvision.io.read_image(self.paths[i])
```

## When it stays silent

Only paths, labels or sizes are kept.
"""

from __future__ import annotations

from collections.abc import Sequence

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Loop, Tag, Value, birth, extents, upstream, written_loops
from memlint.rulekit.terms import nodes as n

exempt = Exemptions[Loop]()


@rule("MEM305", "eager-dataset", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for insert in facts.inserts:
        loop = next(written_loops(insert.context), None)
        if loop is None or not extents.is_in_dataset_constructor(insert.site) or loop.encloses(birth(insert.holder)):
            continue
        if (read := _decoded(insert.value, loop)) is not None:
            yield exempt(facts, loop, insert.site) or Diagnostic(
                insert.site,
                Severity.NOTE,
                "every sample is decoded and kept in host memory when the data set is built",
                "keep the paths, and read each file in `__getitem__`",
                [Label(read.site, "it is decoded here")],
            )


def _decoded(value: Value, loop: Loop) -> Value | None:
    history = list(upstream([value], _same_sample))
    reads = [each for each in history if Tag.READS_SAMPLE in each.model.tags and loop.encloses(each.context)]
    uses_pixels = any(each.call and Tag.KEEPS_ROWS in each.call.model.tags for each in history)
    return next((each for each in reads if uses_pixels or Tag.READS_LAZILY not in each.model.tags), None)


def _same_sample(value: Value) -> Sequence[Value]:
    """A mean over the channels leaves a clip as long as it was."""
    is_over_one_dimension = value.op == "mean" and value.call is not None and value.call.dimension is not None
    return value.inputs if is_over_one_dimension else extents.same_rows(value)


@exempt.when("optional", "loading ahead is an option that the constructor tests")
def optional(facts: Facts, loop: Loop) -> bool:
    return any(isinstance(each.node, n.If) for each in loop.context.branches())
