"""A metric that stores its inputs is never reset.

## Why it matters

AUROC, average precision, rank correlations and detection metrics keep every prediction that they are given, and
`compute()` does not drop them. The metric grows with each epoch, on the GPU, and its value mixes in all earlier epochs.

## Example

```python
from torchmetrics import AUROC

@torch.no_grad()
def watch(model, loader, epochs):
    auroc = AUROC(task="binary").cuda()
    for epoch in range(epochs):
        for x, y in loader:
            auroc.update(model(x), y)
        print(auroc.compute())
```

## Use instead

```python
from torchmetrics import AUROC

@torch.no_grad()
def watch(model, loader, epochs):
    auroc = AUROC(task="binary").cuda()
    for epoch in range(epochs):
        for x, y in loader:
            auroc.update(model(x), y)
        print(auroc.compute())
        auroc.reset()
```

## When it stays silent

The metric keeps only counts, as accuracy does, or as any does with `thresholds`. It is built anew for each epoch, or
serves one pass over the data.

## Fix

Adds `reset()` after the one `compute()` that ends an epoch. It is unsafe, as the values change.
"""

from __future__ import annotations

from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Fix,
    Label,
    Place,
    Severity,
    Verdicts,
    edits,
    quoted,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Container,
    Frame,
    Instance,
    Kind,
    LoopKind,
    Op,
    Repetition,
    Tag,
    Value,
    all_inputs,
    birth,
    identities,
    identity,
    is_called_each_step,
    is_over_loader,
    literal,
    nearby,
    repeating,
    upstream,
)
from memlint.rulekit.terms import nodes as n

exempt = Exemptions["Metric"]()


class Metric(NamedTuple):
    value: Value
    update: Call


@rule("MEM410", "unreset-metric", "warning", exempt, has_fix=True)
def check(facts: Facts) -> Verdicts:
    calls = [*facts.method_calls("update"), *(each for each in facts.trace.applications if each.context.root.counts)]
    seen: set[Value] = set()
    for call in sorted(calls, key=lambda each: each.time):
        for metric in identities(call.receiver) if call.receiver and call.method in ("update", "") else ():
            if metric not in seen and _stores_inputs(metric) and _outlives_an_epoch(facts, metric, call):
                seen.add(metric)
                yield exempt(facts, Metric(metric, call), call.site) or _diagnose(facts, metric, call)


def _stores_inputs(metric: Value) -> bool:
    if isinstance(metric, Instance):
        methods = (method for _, method in metric.of.methods())
        states = (each for method in methods for each in method.scope.calls if n.last_name(each) == "add_state")
        defaults = (each.argument("default", 1) for each in states)
        return any(each is not None and isinstance(each.value, n.Display) for each in defaults)
    if metric.made_by.endswith("MetricCollection") or (metric.call is not None and metric.call.method == "clone"):
        parts = nearby(metric.inputs[:1], lambda each: all_inputs(each) if isinstance(each, Container) else ())
        return any(_stores_inputs(identity(each)) for each in parts if not isinstance(each, Container))
    keywords = metric.call.keywords if metric.call else {}
    is_binned = "thresholds" in keywords and literal(keywords["thresholds"]) is not None
    return Tag.STORES_INPUTS in metric.model.tags and not is_binned and not (metric.call and metric.call.spread)


def _calls_on(facts: Facts, metric: Value, method: str) -> list[Call]:
    return [each for each in facts.trace.named(method) if each.receiver and metric in identities(each.receiver)]


def _outlives_an_epoch(facts: Facts, metric: Value, update: Call) -> bool:
    loops = [each for each in repeating(update.context) if not each.encloses(birth(metric))]
    root = update.context.root
    if root.hook is not None and loops and is_called_each_step(loops[-1]):
        return not root.hook.once
    outer = [each for each in loops if each.repetition is Repetition.WRITTEN][1:]
    computed = [each.context for each in _calls_on(facts, metric, "compute")]
    return any(
        facts.loops.kind(each) is LoopKind.EPOCHS or (any(map(each.encloses, computed)) and not is_over_loader(each))
        for each in outer
    )


def _diagnose(facts: Facts, metric: Value, update: Call) -> Diagnostic:
    callee = update.node.callee if isinstance(update.node, n.Call) else update.node
    holder = callee.base if update.method == "update" and isinstance(callee, n.Attribute) else callee
    return Diagnostic(
        update.site,
        Severity.WARNING,
        f"{quoted(Place(holder, update.site.module), 'this metric')} stores every input and is never reset, so it "
        "grows with every epoch",
        "call its `reset()` after `compute()`",
        [Label(metric.site, "it is built here")],
        _reset(facts, metric, update) if update.site.module is facts.module else None,
    )


def _reset(facts: Facts, metric: Value, update: Call) -> Fix | None:
    computes = _calls_on(facts, metric, "compute")
    if len({each.node for each in computes}) != 1 or (compute := computes[0]).site.module is not facts.module:
        return None
    step = next(repeating(update.context))
    callee = compute.node.callee if isinstance(compute.node, n.Call) else None
    name = n.dotted_name(callee.base) if isinstance(callee, n.Attribute) else None
    if name is None or step.encloses(compute.context):
        return None
    added = edits.line_after(facts.module, facts.module.statement_at(compute.node), f"{name}.reset()")
    return Fix(f"Add `{name}.reset()`", [added], is_safe=False) if added else None


@exempt.when("reset", "the project resets it, or resets something that is not known")
def reset(facts: Facts, metric: Metric) -> bool:
    receivers = [one for each in facts.trace.named("reset") if each.receiver for one in identities(each.receiver)]
    if any(each is metric.value or each.kind is Kind.UNKNOWN or each.op is Op.METHOD for each in receivers):
        return True
    names = [each.key for each in metric.value.homes or () if not isinstance(each.holder, Frame)]
    names += [metric.value.key] if isinstance(metric.value.key, str) else []
    return any(facts.index.calls_anywhere(name, f"{name}.reset") for name in names if isinstance(name, str))


@exempt.when("handed-on", "the object goes to Lightning's `log`, which resets it, or to other code out of view")
def handed_on(facts: Facts, metric: Metric) -> bool:
    calls = [*facts.trace.named(*facts.trace.calls), *facts.trace.applications]
    given = [value for call in calls if not call.followed and _may_reset(call) for value in call.values]
    inside = upstream(given, lambda each: all_inputs(each) if isinstance(each, Container) else ())
    return any(metric.value in identities(each) for each in inside)


def _may_reset(call: Call) -> bool:
    return call.result is not None and call.result.kind is not Kind.PLAIN and not call.name.startswith("torch")
