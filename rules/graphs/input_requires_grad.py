"""A data batch is made to require a gradient that nothing reads.

## Why it matters

Training needs gradients for the weights only. With this flag each step also computes and stores one for the whole
batch, and any loss that is kept holds on to both. Alone it costs one batch, so it is a note; MEM101 and MEM102
report the kept loss as an error.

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

The tensor is no batch of a loop, but an input that is optimised.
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
from memlint.rulekit.terms import (
    Choice,
    Effect,
    FileRecord,
    Kind,
    Loop,
    Op,
    Touch,
    Value,
    all_inputs,
    identity,
    options,
    upstream,
    written_loops,
)

exempt = Exemptions[Touch]()


@rule("MEM108", "input-requires-grad", "note", exempt)
def check(facts: Facts) -> Verdicts:
    for request in facts.grad_requests:
        loop = next(written_loops(request.context), None)
        if loop is None or not facts.loops.is_batch_loop(loop):
            continue
        if any(each.op is Op.ELEMENT and each.context.loop is loop for each in upstream([request.value], _copied_from)):
            yield exempt(facts, request, request.site) or Diagnostic(
                request.site,
                Severity.NOTE,
                "the batch is made to require a gradient, but nothing reads it",
                "remove `requires_grad`: the weights get their gradients without it",
            )


def _copied_from(value: Value) -> list[Value]:
    is_copy = value.effect in (Effect.CONVERT, Effect.VIEW, Effect.DETACH)
    return list(value.inputs[:1]) if is_copy or value.op is Op.PART or isinstance(value, Choice) else []


def _loop_of(request: Touch) -> Loop:
    return next(written_loops(request.context))


@exempt.when("no-training-step", "the loop does not train weights on the batch")
def no_training_step(facts: Facts, request: Touch) -> bool:
    return request.value not in facts.escapes.differentiated or not facts.method_calls("step", inside=_loop_of(request))


@exempt.when("gradient-is-read", "the gradient is read or watched, as in an attack, a saliency map or a penalty")
def gradient_is_read(facts: Facts, request: Touch) -> bool:
    reads = facts.trace.inside(request.context.root, facts.trace.grad_reads)
    return (
        request.value in facts.escapes.maybe_differentiated
        or any(each.op is not Op.WEIGHTS for read in reads for each in options(identity(read.value)))
        or facts.module.mentions("register_hook", "register_backward_hook", "register_full_backward_hook")
    )


@exempt.when("input-is-optimised", "each pass makes an optimizer for something other than a model's weights")
def input_is_optimised(facts: Facts, request: Touch) -> bool:
    made = (
        each for each in facts.trace.inside(_loop_of(request), facts.trace.cut_values) if each.kind is Kind.OPTIMIZER
    )
    return any(all(one.op is not Op.WEIGHTS for one in upstream(each.inputs[:1], all_inputs)) for each in made)


@exempt.when("model-may-need-it", "the project calls `autograd.grad` or uses checkpointing, which may need the flag")
def model_may_need_it(facts: Facts, request: Touch) -> bool:
    models = [identity(each.receiver) for each in facts.loops.forwards_in(_loop_of(request)) if each.receiver]
    are_from_torch = bool(models) and all(each.made_by.startswith(("torch.nn.", "torchvision.")) for each in models)
    words = ("grad", "checkpoint", "gradient_checkpointing", "gradient_checkpointing_enable")
    paths = (each for word in words for each in facts.index.files(word, _takes_input_gradients))
    return any(each == facts.module.path or not are_from_torch for each in paths)


def _takes_input_gradients(record: FileRecord) -> bool:
    is_imported = any(each.endswith("autograd.grad") or "utils.checkpoint" in each for each in record.imports)
    is_called = record.calls("autograd.grad") or record.calls("checkpoint.checkpoint")
    return is_imported or is_called or record.mentions("gradient_checkpointing", "gradient_checkpointing_enable")
