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

The tensor is a model's output or a loader's batch.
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
from memlint.rulekit.terms import Call, Container, Tag, extents, literal, upstream

_LARGEST_SIDE = 1024
exempt = Exemptions[Call]()


@rule("MEM304", "resize-on-device", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls_tagged(Tag.RESIZES):
        history = list(
            upstream(call.arguments[:1], lambda each: () if Tag.RESIZES in each.model.tags else extents.same_rows(each))
        )
        move = next((each for each in history if each in facts.devices.moves_at.get(each.node, ())), None)
        if move is not None and any(Tag.READS_SAMPLE in each.model.tags for each in history):
            yield exempt(facts, call, call.site) or Diagnostic(
                call.site,
                Severity.NOTE,
                "the image is on the GPU at full size before it is shrunk",
                "resize it first, then move it",
                [Label(move.site, "it is moved here")],
            )


@exempt.when("may-not-shrink", "the new size is not a constant, or is over 1,024 pixels")
def may_not_shrink(facts: Facts, call: Call) -> bool:
    size, scale = call.argument(1, "size", "output_size"), literal(call.keywords.get("scale_factor"))
    sides = [literal(each) for each in (size.inputs if isinstance(size, Container) else [size])]
    is_small = all(isinstance(each, int) and each <= _LARGEST_SIDE for each in sides)
    return not (is_small or (isinstance(scale, float) and scale < 1))
