"""Gradient checkpointing is enabled on a model that stays in eval mode.

## Why it matters

A transformers model checkpoints only in train mode, and `from_pretrained` returns it in eval mode. Neither
`get_peft_model` nor Lightning calls `train()`. Every activation is then kept, without a warning: many times the memory
that was planned for.

## Example

```python
def tune(name, loader):
    model = transformers.AutoModelForCausalLM.from_pretrained(name).cuda()
    model.gradient_checkpointing_enable()
    for ids in loader:
        model(ids, labels=ids).loss.backward()
```

## Use instead

```python
def tune(name, loader):
    model = transformers.AutoModelForCausalLM.from_pretrained(name).cuda()
    model.gradient_checkpointing_enable()
    model.train()
    for ids in loader:
        model(ids, labels=ids).loss.backward()
```

## When it stays silent

No backward pass in view goes through the model, as when a `Trainer` runs it. diffusers checkpoints in either mode.

## Fix

Adds `train()`, unless the code asks for eval mode itself. It is unsafe, as it also turns dropout on.
"""

from __future__ import annotations

from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Fix,
    Label,
    Severity,
    Verdicts,
    edits,
    rule,
)
from memlint.rulekit.terms import Call, Grad, Site, Tag, Value, Write, identities, literal, owners, upstream
from memlint.rulekit.terms import nodes as n

exempt = Exemptions["Checkpointed"]()


class Checkpointed(NamedTuple):
    forward: Call
    family: set[Value]
    """The model, what wraps it, and what it is part of."""
    eval_call: Site


@rule("MEM206", "ineffective-checkpointing", "warning", exempt, has_fix=True, asks_callers=True)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls_tagged(Tag.ENABLES_CHECKPOINTING):
        model = call.receiver if call.method else call.argument(0, "model")
        is_turned_off = literal(call.keywords.get("use_gradient_checkpointing")) is False
        if model is not None and not is_turned_off and (found := _trained_in_eval_mode(facts, model, call)):
            yield exempt(facts, found, call.site) or Diagnostic(
                call.site,
                Severity.WARNING,
                "checkpointing does nothing in eval mode, so every activation is kept",
                "call `.train()` on the model; to do without dropout, set its rates to 0 in the configuration",
                [Label(found.eval_call, "it is in eval mode from here"), Label(found.forward.site, "it runs here")],
                _train(facts, call, found),
                hangs_on=call.context,
            )


def _wrapped(model: Value) -> list[Value]:
    """The model, and those that it is an adapter around."""
    layers = upstream(identities(model), lambda each: identities(each.inputs[0]) if _is_adapter(each) else ())
    return list(layers)


def _is_adapter(model: Value) -> bool:
    return model.made_by.startswith("peft.") and bool(model.inputs)


def _trained_in_eval_mode(facts: Facts, model: Value, enabling: Call) -> Checkpointed | None:
    own = set(_wrapped(model))
    for call in facts.trace.applications:
        if call.receiver is None or call.time < enabling.time or call.result not in facts.escapes.differentiated:
            continue
        layers = _wrapped(call.receiver)
        if call.context.grad is Grad.ON and not own.isdisjoint(layers):
            family = {whole for each in (*own, *layers) for whole in owners(each)}
            writes = [write for each in family for write in _modes_of(each) if write.time < call.time]
            last = max(writes, key=lambda each: (each.moment, each.time), default=None)
            return Checkpointed(call, family, last.site) if last and literal(last.value) is False else None
    return None


def _modes_of(model: Value) -> list[Write]:
    return model.cells["training"].writes if model.cells and "training" in model.cells else []


def _train(facts: Facts, enabling: Call, found: Checkpointed) -> Fix | None:
    is_as_loaded = isinstance(found.eval_call.node, n.Call) and n.last_name(found.eval_call.node) == "from_pretrained"
    if enabling.site.module is not facts.module or not is_as_loaded:
        return None
    statement, node = facts.module.statement_at(enabling.node), enabling.node
    if isinstance(statement, n.Assign):
        name = n.dotted_name(statement.targets[0])
    else:
        name = (
            n.dotted_name(node.callee.base)
            if isinstance(node, n.Call) and isinstance(node.callee, n.Attribute) and enabling.method
            else None
        )
    added = edits.line_after(facts.module, statement, f"{name}.train()") if name else None
    return Fix(f"Add `{name}.train()`", [added], is_safe=False) if added else None


@exempt.when("train-mode-elsewhere", "a hook, a branch or an object out of view may put the model in train mode")
def train_mode_elsewhere(facts: Facts, found: Checkpointed) -> bool:
    evaluations = (write for each in found.family for write in _modes_of(each) if literal(write.value) is False)
    last = max((each for each in evaluations if each.time < found.forward.time), key=lambda each: each.time)
    for call in facts.trace.named("train"):
        receivers = identities(call.receiver) if call.receiver else []
        is_related = any(each in found.family or each.call is None for each in receivers)
        is_undone = call.time <= last.moment and call.context.root is last.context.root
        if is_related and not (is_undone and last.context.branch is call.context.branch):
            return True
    given = (one for each in facts.trace.handed_on for one in identities(each.value))
    return not found.family.isdisjoint(given)
