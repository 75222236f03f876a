"""A data batch is made to require a gradient that nothing reads.

## Why it matters

Training needs gradients for the weights only. With this flag each step also computes and stores one for the whole
batch, and any loss that is kept holds on to both.

## Example

```python
def train(model, loader, optimizer):
    for x, y in loader:
        x.requires_grad_(True)
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
```

## Use instead

```python
def train(model, loader, optimizer):
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
```

## When it stays silent

The gradient is read, as in attacks, saliency maps and gradient penalties, or the input is optimised. The project calls
`autograd.grad` or uses checkpointing, which a model out of view may need the flag for.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Loop
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.values import (
    Choice,
    Value,
    identity,
    options,
    upstream,
)
from memlint.knowledge import operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect
from memlint.rulekit import Diagnostic, Severity, rule

_MAY_NEED_INPUT_GRADIENTS = (
    r"autograd\.grad\(|autograd import .*\bgrad\b|utils\.checkpoint|utils import .*checkpoint|gradient_checkpointing"
)


@rule("MEM108", "input-requires-grad", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for request in facts.trace.grad_requests:
        loop = next(written_loops(request.context), None)
        if loop is None or not request.context.root.counts or not facts.steps.is_batch_loop(loop):
            continue
        is_batch = any(
            each.op == "element" and each.context.loop is loop for each in upstream([request.value], _copied_from)
        )
        if is_batch and _only_trains_weights(facts, request.value, loop):
            yield Diagnostic(
                request.site,
                Severity.WARNING,
                "the batch is made to require a gradient, but nothing reads it",
                "remove `requires_grad`: the weights get their gradients without it",
            )


def _copied_from(value: Value) -> list[Value]:
    is_copy = operations.EFFECTS.get(value.op) in (Effect.CONVERT, Effect.VIEW, Effect.DETACH)
    return list(value.inputs[:1]) if is_copy or value.op == "part" or isinstance(value, Choice) else []


def _only_trains_weights(facts: Facts, batch: Value, loop: Loop) -> bool:
    root = batch.context.root
    if batch not in facts.fates.differentiated or batch in facts.fates.maybe_differentiated:
        return False
    if not any(loop.encloses(each.context) for each in facts.method_calls("step")):
        return False
    reads = [each.value for each in facts.trace.grad_reads if each.context.root is root]
    if any(each.op != "weights" for value in reads for each in options(identity(value))):
        return False
    optimizers = [
        call
        for calls in facts.trace.calls.values()
        for call in calls
        if call.result and call.result.kind is Kind.OPTIMIZER
    ]
    if any(loop.encloses(each.context) for each in optimizers) or facts.written.mentions(
        r"register_(\w*backward_)?hook"
    ):
        return False
    models = [each.receiver for each in facts.steps.forwards if each.receiver and loop.encloses(each.context)]
    if models and all(identity(each).op.startswith(("torch.nn.", "torchvision.")) for each in models):
        return not facts.written.mentions(_MAY_NEED_INPUT_GRADIENTS)
    return not any(facts.written.project_mentions(word, _MAY_NEED_INPUT_GRADIENTS) for word in ("grad", "checkpoint"))
