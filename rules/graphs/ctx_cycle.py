"""An `autograd.Function` keeps its own output as an attribute of `ctx`.

## Why it matters

The output points at its graph node, which is `ctx`, and `ctx` points at the output. Neither is freed until Python's
cycle collector runs, and that pays no heed to GPU memory.

## Example

```python
class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.y = y = x.exp()
        return y
```

## Use instead

```python
class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y
```

## When it stays silent

The attribute is an input, an intermediate value, a number or a shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Place,
    Severity,
    Verdicts,
    quoted,
    rule,
)
from memlint.rulekit.terms import Choice, Container, Effect, Insert, Kind, Op, Value, upstream

exempt = Exemptions[Insert]()


@rule("MEM107", "ctx-cycle", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    for write in facts.attribute_writes:
        if _is_on_ctx(write) and _outputs_held(write):
            place = Place(write.site.module.statement_at(write.node), write.site.module)
            yield exempt(facts, write, place) or Diagnostic(
                place,
                Severity.WARNING,
                f"{quoted(write.site)} and the output refer to each other, so neither is freed after the step",
                "pass it to `ctx.save_for_backward(...)`, and read it from `ctx.saved_tensors`",
            )


def _is_on_ctx(write: Insert) -> bool:
    root, frame = write.context.root, write.context.frame
    is_hook = root.hook is not None and not root.hook.grad and frame is root.frame and frame.name == "forward"
    return is_hook and frame.function is not None and frame.function.parameters[:1] == [write.holder.node]


def _outputs_held(write: Insert) -> list[Value]:
    outputs = set(upstream(list(filter(None, [write.context.frame.result])), _items))
    held = (each for each in upstream([write.value], _items) if not _items(each) and each in outputs)
    with_a_graph = (each for each in held if each.effect is not Effect.INDICES and each.op is not Op.MASK)
    return [each for each in with_a_graph if each.op is not Op.PARAMETER and each.kind in (Kind.TENSOR, Kind.UNKNOWN)]


def _items(value: Value) -> Sequence[Value]:
    return value.inputs if isinstance(value, Container | Choice) else ()


@exempt.when("not-differentiable", "the output is marked as not differentiable, and so does not point at `ctx`")
def not_differentiable(facts: Facts, write: Insert) -> bool:
    marks = facts.method_calls("mark_non_differentiable", inside=write.context.root)
    marked = set(upstream([each for call in marks for each in call.values], _items))
    return bool(marks) and all(each in marked for each in _outputs_held(write))
