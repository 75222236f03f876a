"""A forward pass records a graph that nothing differentiates.

## Why it matters

With grad on, every layer keeps its activations for a backward pass, and the last output holds them during the next
forward too. Validation then peaks several times higher than it needs to. `model.eval()` is no cure: it only changes
dropout and batch norm.

It is a warning for evaluation and inference. It is a note for a forward in a training step whose result is detached,
such as a teacher's, for a one-off sample, and for a model that only wraps one linear layer.

## Example

```python
def validate(model, loader):
    model.eval()
    return sum((model(x).argmax(1) == y).sum().item() for x, y in loader)
```

## Use instead

```python
@torch.no_grad()
def validate(model, loader):
    model.eval()
    return sum((model(x).argmax(1) == y).sum().item() for x, y in loader)
```

## When it stays silent

Grad is turned off by every caller, globally, by a phase flag or by the framework. The parameters are frozen. The
output is differentiated, or goes to code out of view with no sign of evaluation. The file is a unit test. The
output goes through `.numpy()` undetached, which would raise if it had a graph. The call stands under `enable_grad`.
The same model has just been trained, in the same step.

## Fix

Adds `torch.no_grad()` to the function, the loop or the statement: the widest that holds no call which may
need a gradient, such as an attack or a `fit`. There is none for code that a `training` parameter lets
serve both uses. It is always unsafe: without grad, some modules take a faster path that gives other values.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.forwards import IdleForward, Purpose
from memlint.rulekit import Diagnostic, Label, Place, Severity, quoted, rule
from memlint.rulekit.no_grad import may_also_train, turn_grad_off
from memlint.source import nodes as n

_MESSAGES = {
    Purpose.EVALUATION: "{} runs with grad on, so it keeps every activation for a backward pass that never comes",
    Purpose.TRAINING_STEP: "{} records a graph beside the one that is trained, and nothing differentiates it",
    Purpose.ONE_OFF: "{} records a graph that nothing differentiates",
}


@rule("MEM201", "missing-no-grad", "warning or note", has_fix=True)
def check(facts: Facts) -> Iterator[Diagnostic]:
    for idle in facts.idle_forwards:
        if idle.site.module is not facts.module:
            continue
        is_evaluation = idle.purpose is Purpose.EVALUATION
        node = idle.site.node
        fix = turn_grad_off(facts, node, whole_function=is_evaluation, loop=idle.loop.node if idle.loop else None)
        callee = quoted(Place(node.callee, facts.module), "the model") if isinstance(node, n.Call) else "the model"
        yield Diagnostic(
            idle.site,
            Severity.WARNING if is_evaluation else Severity.NOTE,
            _MESSAGES[idle.purpose].format(callee),
            fix.message[0].lower() + fix.message[1:] if fix else _help_without_fix(facts, node),
            _labels(idle),
            fix,
        )


def _help_without_fix(facts: Facts, forward: n.Node) -> str:
    if may_also_train(facts, forward):
        return "turn grad off only where no `backward()` follows: `with torch.set_grad_enabled(will_call_backward):`"
    if facts.needs_grad(forward):
        return (
            "compute its arguments first, as they may need a gradient, and run only this call under `torch.no_grad()`"
        )
    return "run this call under `with torch.no_grad():` when it is not training"


def _labels(idle: IdleForward) -> list[Label]:
    labels = []
    if idle.call.eval_call is not None:
        labels.append(Label(idle.call.eval_call, "eval mode does not turn grad off"))
    if idle.site.node is not idle.call.node:
        labels.append(Label(idle.call.site, "the graph is recorded here"))
    callers = list(idle.site.call_path())[1:]
    if callers and idle.purpose is Purpose.EVALUATION:
        labels.append(Label(callers[0], "called from here with grad on"))
    return labels
