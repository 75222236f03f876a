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

Only paths, labels or sizes are kept. Loading ahead is an option that the constructor tests.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Loop
from memlint.analysis.facts import extents
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.values import (
    Value,
    birth,
    upstream,
)
from memlint.knowledge import data
from memlint.rulekit import Diagnostic, Label, Severity, rule
from memlint.source import nodes as n


@rule("MEM305", "eager-dataset", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for insert in facts.trace.inserts:
        loop = next(written_loops(insert.context), None)
        if loop is None or not insert.context.root.counts or not extents.is_in_dataset_constructor(insert.site):
            continue
        is_optional = any(isinstance(each.node, n.If) for each in loop.context.branches())
        if (
            not is_optional
            and not loop.encloses(birth(insert.holder))
            and (read := _decoded(insert.value, loop)) is not None
        ):
            yield Diagnostic(
                insert.site,
                Severity.NOTE,
                "every sample is decoded and kept in host memory when the data set is built",
                "keep the paths, and read each file in `__getitem__`",
                [Label(read.site, "it is decoded here")],
            )


def _decoded(value: Value, loop: Loop) -> Value | None:
    history = list(upstream([value], extents.same_rows))
    reads = [each for each in history if each.op in data.SAMPLE_READERS and loop.encloses(each.context)]
    uses_pixels = any(
        each.op in data.KEEPS_EVERY_ROW or each.op.removeprefix(".") in data.ROW_KEEPING_METHODS for each in history
    )
    return next((each for each in reads if uses_pixels or each.op not in data.LAZY_READERS), None)
