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

from collections.abc import Iterator

from memlint.analysis.context import Frame
from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Value,
    options,
)
from memlint.knowledge import frameworks
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Place, Severity, quoted, rule


@rule("MEM107", "ctx-cycle", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for write in facts.trace.attribute_writes:
        root, frame = write.context.root, write.context.frame
        is_forward = root.hook is frameworks.FUNCTION_HOOKS["forward"] and frame is root.frame
        if not is_forward or frame.result is None or not _is_first_argument(write.holder, frame):
            continue
        outputs = [
            each for result in options(frame.result) for each in (result.inputs if result.op == "tuple" else [result])
        ]
        is_computed = write.value.op != "parameter" and write.value.kind in (Kind.TENSOR, Kind.UNKNOWN)
        if (
            is_computed
            and write.value in outputs
            and not facts.written.mentions("mark_non_differentiable", frame.function)
        ):
            yield Diagnostic(
                Place(facts.module.statement_at(write.node), facts.module),
                Severity.WARNING,
                f"{quoted(write.site)} and the output refer to each other, so neither is freed after the step",
                "pass it to `ctx.save_for_backward(...)`, and read it from `ctx.saved_tensors`",
            )


def _is_first_argument(value: Value, frame: Frame) -> bool:
    return frame.function is not None and frame.function.parameters[:1] == [value.node]
