"""A loaded image goes to the GPU at full size, and is resized there.

## Why it matters

A 24-megapixel photo is 275 MiB as floats. The largest file in the folder then sets the peak, whatever size the model
takes.

## Example

```python
def load(path):
    image = torchvision.io.read_image(path).float()[None].cuda()
    return F.interpolate(image, size=(224, 224))
```

## Use instead

```python
def load(path):
    image = torchvision.io.read_image(path).float()[None]
    return F.interpolate(image, size=(224, 224)).cuda()
```

## When it stays silent

The tensor is a model's output or a loader's batch. The new size is not a constant, or is over 1,024 pixels.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.events import Call
from memlint.analysis.facts import extents
from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Container,
    literal,
    upstream,
)
from memlint.knowledge import data, operations
from memlint.rulekit import Diagnostic, Label, Severity, rule

_LARGEST_SIDE = 1024


@rule("MEM304", "resize-on-device", "note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.calls(*sorted(operations.RESIZES)):
        if not call.arguments or not _shrinks(call):
            continue
        history = list(
            upstream(
                call.arguments[:1], lambda each: () if each.op in ("interpolate", "resize") else extents.same_rows(each)
            )
        )
        move = next((each for each in history if each in facts.devices.moves), None)
        if move is not None and any(each.op in data.SAMPLE_READERS for each in history):
            yield Diagnostic(
                call.site,
                Severity.NOTE,
                "the image is on the GPU at full size before it is shrunk",
                "resize it first, then move it",
                [Label(move.site, "it is moved here")],
            )


def _shrinks(call: Call) -> bool:
    size, scale = call.argument(1, "size", "output_size"), literal(call.keywords.get("scale_factor"))
    sides = [literal(each) for each in (size.inputs if isinstance(size, Container) else [size])]
    return (isinstance(scale, float) and scale < 1) or all(
        isinstance(each, int) and each <= _LARGEST_SIDE for each in sides
    )
