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

The operations are built before the loop, or the loop makes a new session in each pass.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Container,
    Loop,
    Op,
    Tag,
    Value,
    birth,
    given_name,
    has_few_passes,
    hints,
    is_over_loader,
    plain,
    upstream,
    written_loops,
)

_ADD_NO_NODE = re.compile(r"get_\w*|\w*initiali\w*|(trainable|global|local|all)_\w*variables")
exempt = Exemptions["Run"]()


class Run(NamedTuple):
    call: Call
    loop: Loop
    created: list[Value]


@rule("MEM502", "tf-op-in-session-loop", "error", exempt)
def check(facts: Facts) -> Verdicts:
    for run in facts.method_calls("run"):
        loop = next((each for each in written_loops(run.context) if not has_few_passes(each)), None)
        if loop is None or run.receiver is None or loop.encloses(birth(run.receiver)):
            continue
        fetched = upstream(run.arguments[:1], lambda each: each.inputs if isinstance(each, Container) else ())
        if created := [each for each in fetched if _adds_a_node(each) and loop.encloses(each.context)]:
            yield exempt(facts, Run(run, loop, created), created[0].site) or Diagnostic(
                created[0].site,
                Severity.ERROR,
                "this adds a node to the graph on every pass, and none is ever freed",
                "build the operation once, before the loop, and feed what changes through a placeholder",
                [Label(run.site, "it is run here")] if not run.node.contains(created[0].node) else [],
            )


def _adds_a_node(value: Value) -> bool:
    return Tag.GRAPH_OPERATION in value.model.tags and not _ADD_NO_NODE.fullmatch(value.made_by.rpartition(".")[2])


@exempt.when("new-graph", "each pass starts a new graph")
def new_graph(facts: Facts, run: Run) -> bool:
    return bool(facts.trace.named_inside(run.loop, "reset_default_graph"))


@exempt.when("once-for-each", "the loop goes over variables, once each")
def once_for_each(facts: Facts, run: Run) -> bool:
    source = plain(run.loop.iterable) if run.loop.iterable else None
    is_over_data = is_over_loader(run.loop) or (source is not None and hints.suggests(given_name(source), hints.DATA))
    return not is_over_data and any(each.inputs and each.inputs[0].op is Op.ELEMENT for each in run.created)


@exempt.when("conditional", "it stands under a condition, in a loop that feeds no data")
def conditional(facts: Facts, run: Run) -> bool:
    is_fed = any(len(each.values) > 1 for each in facts.method_calls("run", inside=run.loop))
    return not is_fed and not run.call.context.is_always_run_by(run.loop)
