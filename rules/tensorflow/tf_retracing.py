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

The arguments are tensors or constants. Each pass makes a model of its own.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Call, Closure, Kind, Loop, Op, upstream, words_in, written_loops
from memlint.rulekit.terms import nodes as n

_FUNCTION = "tensorflow.function"
exempt = Exemptions[n.Expression]()


@rule("MEM505", "tf-retracing", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls(_FUNCTION):
        loop = next(written_loops(call.context), None)
        is_made_anew = (
            loop is not None and isinstance(call.argument(0, "func"), Closure) and call.context.is_always_run_by(loop)
        )
        if loop is not None and is_made_anew and _is_called_once_a_pass(facts, call, loop):
            message = "a new `tf.function` is made and traced on every pass"
            yield Diagnostic(call.site, Severity.WARNING, message, "create it once, before the loop")
    for call in (each for each in facts.trace.followed if each.context.root.counts):
        assert call.followed is not None
        decorator = facts.syntax.decorator_of(call.followed, _FUNCTION)
        if decorator is not None and _is_given_a_counter(call) and not _is_traced_itself(facts, call):
            yield exempt(facts, decorator, call.site) or Diagnostic(
                call.site,
                Severity.WARNING,
                "a Python number that changes on every pass makes this `tf.function` trace a new graph each time",
                "pass a tensor: `tf.constant(step)`, or loop over `tf.range`",
            )


def _is_called_once_a_pass(facts: Facts, made: Call, loop: Loop) -> bool:
    uses = [each for each in facts.trace.inside(loop, facts.trace.applications) if each.receiver is made.result]
    return any(next(written_loops(each.context), None) is loop for each in uses)


def _is_traced_itself(facts: Facts, call: Call) -> bool:
    return any(each.function and facts.syntax.decorator_of(each.function, _FUNCTION) for each in call.context.frames())


def _is_given_a_counter(call: Call) -> bool:
    """Perhaps after some arithmetic."""
    numbers = upstream(
        [each for each in call.values if each.kind is Kind.PLAIN],
        lambda each: each.inputs if each.op in ("add", "sub", "mul", "div") else (),
    )
    return any(each.op is Op.COUNTER and each.context.loop for each in numbers)


@exempt.when("input-signature", "the function has an `input_signature`, so numbers become tensors")
def input_signature(facts: Facts, decorator: n.Expression) -> bool:
    return "input_signature" in words_in(decorator)
