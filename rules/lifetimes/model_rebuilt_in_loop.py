"""Each fold or trial builds a model on the GPU, while the earlier ones are kept.

## Why it matters

Every model that is kept holds its weights and its last gradients on the card. The first fold fits, and a later one
does not. An `Accelerator` keeps all that it has prepared, until `free_memory()`.

## Example

```python
def cross_validate(folds):
    models = []
    for loader in folds:
        model = torchvision.models.resnet50().cuda()
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
        models.append(model)
    return models
```

## Use instead

```python
def cross_validate(folds):
    models = []
    for loader in folds:
        model = torchvision.models.resnet50().cuda()
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
        models.append(model.cpu())
    return models
```

## When it stays silent

Only numbers leave the loop. The models are built first, and then trained together.
"""

from __future__ import annotations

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
    Accumulation,
    Device,
    Kind,
    Loop,
    Op,
    Repetition,
    Retention,
    Value,
    birth,
    destination,
    identity,
    is_built_in_view,
    retention,
    upstream,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

exempt = Exemptions["KeptModel"]()


class KeptModel(NamedTuple):
    kept: Retention
    model: Value


@rule("MEM406", "model-rebuilt-in-loop", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    yield from _prepared_again(facts)
    for kept in retention.through_containers(facts.trace, lambda value: bool(_models_in(value))):
        loop = kept.loop
        for model in _models_in(kept.term) if _is_over_runs(facts, loop) and kept.how is Accumulation.STORED else ():
            if loop.encloses(birth(model)) and model.op is not Op.DEEPCOPY and facts.devices.holds_module(model):
                yield exempt(facts, KeptModel(kept, model), kept.site) or Diagnostic(
                    kept.site,
                    Severity.WARNING,
                    f"`{kept.holder_text}` keeps the model of every pass on the GPU",
                    "save it to disk or move it with `.cpu()`, and bring it back only while it is used",
                    [Label(model.site, "a new model is built here")],
                )


def _is_over_runs(facts: Facts, loop: Loop) -> bool:
    return loop.repetition is Repetition.WRITTEN and facts.loops.trains(loop) and not facts.loops.is_batch_loop(loop)


def _prepared_again(facts: Facts) -> Verdicts:
    """An accelerator keeps each model and optimizer that it prepares, until `free_memory`."""
    for call in facts.method_calls("prepare", "prepare_model"):
        accelerator = identity(call.receiver) if call.receiver else None
        if accelerator is None or accelerator.made_by != "accelerate.Accelerator":
            continue
        for loop in (each for each in written_loops(call.context) if not each.encloses(birth(accelerator))):
            models = [each for value in call.values for each in _models_in(value) if loop.encloses(birth(each))]
            is_freed = facts.trace.named_inside(loop, "free_memory", "clear") or _is_freed_by_a_callback(facts, loop)
            if any(map(is_built_in_view, models)) and not is_freed:
                yield Diagnostic(
                    call.site,
                    Severity.WARNING,
                    "the accelerator keeps the model and the optimizer of every pass on the GPU",
                    "call its `free_memory()` at the end of each pass",
                    [Label(models[0].site, "a new model is built here")],
                )


def _is_freed_by_a_callback(facts: Facts, loop: Loop) -> bool:
    """The loop is a library's, which may be given more functions to call."""
    return isinstance(loop.node, n.Call) and len(loop.node.arguments) > 1 and facts.module.mentions("free_memory")


def _models_in(value: Value) -> list[Value]:
    held = upstream([value], lambda each: each.inputs if each.op is Op.SNAPSHOT else ())
    return [each for each in map(identity, held) if each.kind is Kind.MODULE]


@exempt.when("moved-to-the-host", "the model is moved back to the CPU")
def moved_to_the_host(facts: Facts, found: KeptModel) -> bool:
    calls = facts.method_calls("cpu", "cuda", "to", inside=found.kept.loop.context.root)
    moves = [each for each in calls if each.receiver and identity(each.receiver) is found.model]
    return bool(moves) and destination(max(moves, key=lambda each: each.time)) is Device.HOST


@exempt.when("used-whole", "the loop goes on using the whole list, as a cascade or an ensemble does")
def used_whole(facts: Facts, found: KeptModel) -> bool:
    name = n.dotted_name(found.kept.holder_node) if isinstance(found.kept.holder_node, n.Expression) else None
    return name is not None and any(
        n.dotted_name(each) == name for node in n.descendants(found.kept.loop.node) for each in _taken_whole(node)
    )


def _taken_whole(node: n.Node) -> list[n.Expression]:
    if isinstance(node, n.Call) and n.last_name(node) != "len":
        return [each.value for each in node.arguments]
    return [node.subject] if isinstance(node, n.Repeat) else [node.iterable] if isinstance(node, n.Clause) else []
