"""A shuffle buffer holds the whole data set, after it has been decoded.

## Why it matters

`shuffle` fills its buffer before it gives anything. File names take bytes, but a decoded picture of 512 by 512 takes
3 MiB, so 20,000 of them need 60 GiB of host memory.

## Example

```python
def pictures(paths):
    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.map(lambda path: tf.io.decode_jpeg(tf.io.read_file(path))).shuffle(len(paths))
```

## Use instead

```python
def pictures(paths):
    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.shuffle(len(paths)).map(lambda path: tf.io.decode_jpeg(tf.io.read_file(path)))
```

## When it stays silent

The buffer has a fixed size of under 20,000, or one that a setting gives.

## Fix

Swaps a `map` with the `shuffle` that directly follows it. It is unsafe: random draws in the mapped function then meet
other samples.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Edit,
    Exemptions,
    Facts,
    Fix,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Choice,
    Closure,
    Container,
    Link,
    Module,
    Op,
    Partial,
    Value,
    literal,
    nearby,
    options,
    upstream,
)
from memlint.rulekit.terms import nodes as n

_DECODERS = frozenset(
    {"decode_jpeg", "decode_png", "decode_image", "decode_bmp", "decode_gif", "decode_wav", "load_img"}
)
_DECODED_SETS = ("image_dataset_from_directory", "audio_dataset_from_directory")
_WHOLE = 20_000
_DEEPEST_HELPER = 3
exempt = Exemptions[list[Call]]()


@rule("MEM506", "tf-shuffle-after-decode", "warning", exempt, has_fix=True)
def check(facts: Facts) -> Verdicts:
    for call in facts.method_calls("shuffle"):
        size, steps = call.argument(0, "buffer_size"), _steps_before(call)
        decoding = next((each for each in steps if _decodes(each)), None)
        if size is not None and decoding is not None and _is_whole(size):
            yield exempt(facts, steps[: steps.index(decoding)], call.site) or Diagnostic(
                call.site,
                Severity.WARNING,
                "the shuffle buffer holds the whole data set, decoded",
                "shuffle the file names, and decode them afterwards",
                [Label(decoding.site, "it is decoded here")],
                _swap(facts, call),
            )


def _steps_before(call: Call) -> list[Call]:
    """The calls that built the data set, the last first."""

    def source(value: Value) -> list[Value]:
        if value.made_by.endswith("Dataset.zip"):
            return [part for each in value.inputs for part in (each.inputs if isinstance(each, Container) else [each])]
        if value.call is None or not value.call.method:
            return value.inputs if isinstance(value, Choice) else []
        return [value.inputs[-1 if value.link is Link.APPLIED else 0]] if value.inputs else []

    made = upstream(source(call.result), source) if call.result else ()
    return [each.call for each in made if each.call is not None]


def _decodes(step: Call) -> bool:
    mapped = step.argument(0, "map_func") if step.method == "map" else None
    functions = (
        [each.made.arguments[0] if isinstance(each, Partial) else each for each in options(mapped)] if mapped else []
    )
    return step.name.endswith(_DECODED_SETS) or any(
        _names_a_decoder(each.function, each.frame.module) for each in functions if isinstance(each, Closure)
    )


def _names_a_decoder(function: n.Function, module: Module, depth: int = 0) -> bool:
    words = function.scope.names | function.scope.attributes
    helpers = (each for each in module.functions if each.name.name in words and depth < _DEEPEST_HELPER)
    return not words.isdisjoint(_DECODERS) or any(_names_a_decoder(each, module, depth + 1) for each in helpers)


def _is_whole(size: Value) -> bool:
    if isinstance(number := literal(size), int):
        return number >= _WHOLE
    for each in nearby([size], lambda value: value.inputs[:1] if _is_same_count(value) else ()):
        is_shape = isinstance(each.node, n.Attribute) and each.node.name == "shape"
        if each.op is Op.LEN or is_shape or (isinstance(each.node, n.Call) and n.last_name(each.node) == "cardinality"):
            return True
    return False


def _is_same_count(value: Value) -> bool:
    return value.op in (Op.PART, Op.CHOICE, "numpy") or value.made_by == "int"


def _swap(facts: Facts, shuffle: Call) -> Fix | None:
    module, outer = facts.module, shuffle.node
    if shuffle.site.module is not module or not isinstance(outer, n.Call) or not isinstance(outer.callee, n.Attribute):
        return None
    inner = outer.callee.base
    if not isinstance(inner, n.Call) or not isinstance(inner.callee, n.Attribute) or inner.callee.name != "map":
        return None
    text, first, second = module.document.text, inner.callee.end - len("map"), outer.callee.end - len("shuffle")
    if text[inner.start] == "(" or text[outer.start] == "(":
        return None
    swapped = [Edit(first, inner.end, text[second : outer.end]), Edit(second, outer.end, text[first : inner.end])]
    return Fix("Shuffle before `map`", swapped, is_safe=False)


@exempt.when("cached", "`cache()` keeps the decoded samples in memory anyway, and the buffer shares them")
def cached(facts: Facts, steps: list[Call]) -> bool:
    return any(each.method == "cache" and not each.values for each in steps)
