"""Graph operations are created in the loop that calls `Session.run`.

## Why it matters

In graph mode each call of a `tf` function adds a node to the graph for good. Memory grows and every step is slower
than the last.

## Example

```python
def predict(logits, x, batches):
    with tf.compat.v1.Session() as session:
        for batch in batches:
            print(session.run(tf.argmax(logits, 1), {x: batch}))
```

## Use instead

```python
def predict(logits, x, batches):
    best = tf.argmax(logits, 1)
    with tf.compat.v1.Session() as session:
        for batch in batches:
            print(session.run(best, {x: batch}))
```

## When it stays silent

The operations are built before the loop, or the loop makes a new graph or session in each pass. The loop goes over
variables, once each.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Loop
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import has_few_passes, written_loops
from memlint.analysis.values import (
    Container,
    birth,
    upstream,
)
from memlint.knowledge import tensorflow
from memlint.rulekit import Diagnostic, Label, Severity, rule


@rule("MEM502", "tf-op-in-session-loop", "error")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for run in facts.method_calls("run"):
        loop = next((each for each in written_loops(run.context) if not has_few_passes(each)), None)
        if loop is None or run.receiver is None or not run.arguments or loop.encloses(birth(run.receiver)):
            continue
        fetched = upstream(run.arguments[:1], lambda each: each.inputs if isinstance(each, Container) else ())
        created = [each for each in fetched if tensorflow.creates_op(each.op) and loop.encloses(each.context)]
        resets = [each for each in facts.trace.calls.get("reset_default_graph", ()) if loop.encloses(each.context)]
        is_per_variable = any(each.inputs and each.inputs[0].op == "element" for each in created)
        if created and not resets and not is_per_variable and run.context.is_always_run_by(loop) | _is_fed(facts, loop):
            yield Diagnostic(
                created[0].site,
                Severity.ERROR,
                "this adds a node to the graph on every pass, and none is ever freed",
                "build the operation once, before the loop, and feed what changes through a placeholder",
                [Label(run.site, "it is run here")] if not run.node.contains(created[0].node) else [],
            )


def _is_fed(facts: Facts, loop: Loop) -> bool:
    return any(loop.encloses(each.context) and len(each.values) > 1 for each in facts.method_calls("run"))
