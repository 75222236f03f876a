"""A `tf.function` is traced again on every pass of a loop.

## Why it matters

A new graph is built, and kept, for each new `tf.function` and for each new value of a Python argument.

## Example

```python
@tf.function
def update(x, step):
    return x * step


for step in range(10_000):
    update(x, step)
```

## Use instead

```python
@tf.function
def update(x, step):
    return x * step


for step in tf.range(10_000):
    update(x, step)
```

## When it stays silent

The arguments are tensors or constants. The function has an `input_signature`. Each pass makes a model of its own.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Loop
from memlint.analysis.events import Call
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.values import (
    Closure,
    upstream,
)
from memlint.knowledge import tensorflow
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Severity, rule


@rule("MEM505", "tf-retracing", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.calls(tensorflow.FUNCTION):
        loop = next(written_loops(call.context), None)
        body = call.argument(0, "func")
        if (
            loop is not None
            and isinstance(body, Closure)
            and call.context.is_always_run_by(loop)
            and _is_called_once_a_pass(facts, call, loop)
        ):
            yield Diagnostic(
                call.site,
                Severity.WARNING,
                "a new `tf.function` is made and traced on every pass",
                "create it once, before the loop",
            )
    traced = {
        function
        for function, decorator in facts.written.decorated_with([tensorflow.FUNCTION])
        if not facts.written.mentions("input_signature", decorator)
    }
    for call in facts.trace.followed if traced else ():
        is_traced_itself = any(frame.function in traced for frame in call.context.frames())
        if (
            call.followed in traced
            and call.context.root.counts
            and not is_traced_itself
            and (loop := _counted_by(call))
        ):
            yield Diagnostic(
                call.site,
                Severity.WARNING,
                "a Python number that changes on every pass makes this `tf.function` trace a new graph each time",
                "pass a tensor: `tf.constant(step)`, or loop over `tf.range`",
            )


def _is_called_once_a_pass(facts: Facts, made: Call, loop: Loop) -> bool:
    uses = [each for each in facts.trace.applications if each.receiver is made.result]
    return any(next(written_loops(each.context), None) is loop for each in uses)


def _counted_by(call: Call) -> Loop | None:
    """The loop whose counter is an argument, perhaps after some arithmetic."""
    numbers = upstream(
        [each for each in call.values if each.kind is Kind.PLAIN],
        lambda each: each.inputs if each.op in ("add", "sub", "mul", "div") else (),
    )
    return next((each.context.loop for each in numbers if each.op == "counter"), None)
