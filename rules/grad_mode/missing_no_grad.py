"""A forward pass records a graph that nothing differentiates.

## Why it matters

With grad on, every layer keeps its activations for a backward pass, and the last output holds them during the next
forward too. Validation then peaks several times higher than it needs to. `model.eval()` is no cure: it only changes
dropout and batch norm.

A teacher, a reference or a reward model that no optimizer holds needs no graph either. If its output is not detached,
backward also runs through it, and fills gradients that nothing reads.

It is a warning for evaluation, inference and such a second model. It is a note for any other forward in a training step
whose result is detached, for a one-off sample, and for a few narrow linear layers.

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

Nothing shows that the called object is a model.

## Fix

Adds `torch.no_grad()` to the function, the loop or the statement: the widest that holds no call which may
need a gradient, such as an attack or a `fit`. There is none for code that a `training` parameter lets
serve both uses. It is always unsafe: without grad, some modules take a faster path that gives other values.
"""

from __future__ import annotations

from itertools import islice

from memlint.rulekit import (
    Diagnostic,
    Facts,
    Label,
    Place,
    Severity,
    Verdicts,
    no_grad,
    quoted,
    rule,
)
from memlint.rulekit.forward_exemptions import exempt, of_any_forward
from memlint.rulekit.purposes import Forward, Purpose
from memlint.rulekit.terms import (
    Call,
    Frame,
    Loop,
    Root,
    Site,
    Value,
    hints,
    identity,
    is_argument,
    is_built_in_view,
    is_perceptron,
    nearby,
    training_flag,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_MOST_CALLERS_SHOWN = 4
_HELP_FOR_A_REFERENCE = "run this call under `with torch.no_grad():`, or freeze the model with `.requires_grad_(False)`"


@rule("MEM201", "missing-no-grad", "warning or note", exempt, has_fix=True, asks_callers=True)
def check(facts: Facts) -> Verdicts:
    idle = []
    for forward in (Forward(facts, each) for each in facts.loops.forwards if each.context.root.counts):
        exemptions = of_any_forward if forward.is_reference else exempt
        if (silence := exemptions(facts, forward, *forward.call.site.call_path())) is not None:
            yield silence
        else:
            idle.append(forward)
    callers: dict[n.Node, dict[n.Node, Site]] = {}
    for forward in (each for each in idle if each.purpose is Purpose.EVALUATION):
        for caller in list(forward.site.call_path())[1:2]:
            callers.setdefault(forward.site.node, {}).setdefault(caller.node, caller)
    reported: dict[tuple[object, Root], Site] = {}
    for forward in sorted(idle, key=lambda each: each.purpose is not Purpose.EVALUATION):
        site = forward.site
        loops = [each for each in written_loops(site.context) if each.context.frame is site.context.frame]
        outermost = next((each for each in reversed(loops) if not facts.loops.trains(each)), None)
        widest = outermost or next(iter(loops), None)
        region = site.node if forward.is_reference else widest.node if widest else site.context.frame.scope
        first = reported.setdefault((region, site.context.root), site)
        called_from = list(islice(callers.get(site.node, {}).values(), _MOST_CALLERS_SHOWN))
        yield _diagnose(facts, forward, outermost, called_from, repeats=None if first is site else first)
    yield from _detached_inside_a_forward(facts)
    yield from _references_inside_a_forward(facts)


def _references_inside_a_forward(facts: Facts) -> Verdicts:
    """A wrapper holds both the student and its teacher."""
    for call in facts.trace.applications if facts.optimizers.built else ():
        whole = call.context.forward
        if whole is None or whole.receiver is None or call.result not in facts.autograd.sources:
            continue
        model, context = call.receiver, call.context
        if model is None or not context.root.counts or any(map(facts.autograd.has_graph, call.values)):
            continue
        is_beside = call.result in facts.escapes.differentiated and not facts.optimizers.leaves_out(whole.receiver)
        is_reference = is_beside and hints.suggests(identity(model).key, hints.REFERENCE) and is_built_in_view(model)
        if is_reference and facts.optimizers.leaves_out(model) and isinstance(call.node, n.Call):
            yield Diagnostic(
                call.site,
                Severity.NOTE if is_perceptron(model) else Severity.WARNING,
                Purpose.REFERENCE.value.format(quoted(Place(call.node.callee, call.site.module), "this model")),
                _HELP_FOR_A_REFERENCE,
                fix=no_grad.around_lone_call(facts, call.node) if call.site.module is facts.module else None,
            )


def _detached_inside_a_forward(facts: Facts) -> Verdicts:
    """A model runs a part of itself for a target, and only detaches the result."""
    users, detached = facts.autograd.users, set(facts.trace.detached)
    for call in facts.trace.applications if detached else ():
        if call.context.forward is None or call.result not in facts.autograd.sources or not call.context.root.counts:
            continue
        ends = [each for each in nearby([call.result], lambda each: users.get(each, ())) if each not in users]
        is_lookup = call.receiver is not None and identity(call.receiver).made_by == "torch.nn.Embedding"
        is_dropped = (
            bool(ends) and not is_lookup and detached.issuperset(ends) and not facts.escapes.leaves_view(call.result)
        )
        if is_dropped and not facts.escapes.may_be_differentiated(call.result) and not is_perceptron(call.receiver):
            site = call.site.within(_detaching_frame(facts, ends[0]))
            if isinstance(site.node, n.Call):
                yield Diagnostic(
                    site,
                    Severity.NOTE,
                    Purpose.TRAINING_STEP.value.format(quoted(Place(site.node.callee, site.module), "this call")),
                    "run this call under `with torch.no_grad():`, in place of detaching its result",
                )


def _detaching_frame(facts: Facts, value: Value) -> Frame:
    return next(each for each in facts.autograd.cutting_users[value] if each.op == "detach").context.frame


def _diagnose(
    facts: Facts, forward: Forward, loop: Loop | None, callers: list[Site], repeats: Site | None
) -> Diagnostic:
    site, is_evaluation = forward.site, forward.purpose is Purpose.EVALUATION
    is_shown = site.module is facts.module and repeats is None
    fix = None
    if is_shown:
        fix = no_grad.turn_grad_off(facts, site.node, whole_function=is_evaluation, loop=loop.node if loop else None)
    if is_shown and forward.is_reference:
        fix = fix or no_grad.around_lone_call(facts, site.node)
    advice = _help_without_fix(facts, forward) if is_shown and fix is None else ""
    callee = quoted(Place(site.node.callee, site.module), "the model") if isinstance(site.node, n.Call) else "the model"
    if forward.is_reference and site.node is not forward.call.node:
        callee = f"the model that {callee} runs here"
    return Diagnostic(
        site,
        Severity.WARNING if forward.is_costly else Severity.NOTE,
        forward.purpose.value.format(callee),
        fix.message[0].lower() + fix.message[1:] if fix else advice,
        _labels(forward, callers),
        fix,
        hangs_on=forward.call.context if _hangs_on_callers(facts, forward.call) else None,
        repeats=repeats,
    )


def _hangs_on_callers(facts: Facts, call: Call) -> bool:
    """What trains is called with grad on. But a model that is handed in beside the trained one may be frozen."""
    if not facts.trace.inside(call.context.root, facts.loops.updates):
        return True
    assert call.receiver is not None
    model, others = identity(call.receiver), facts.trace.inside(call.context.root, facts.loops.forwards)
    results = [each.result for each in others if each.receiver and identity(each.receiver) is model]
    return is_argument(model) and (
        facts.escapes.differentiated.isdisjoint(results) or facts.optimizers.leaves_out(model)
    )


def _help_without_fix(facts: Facts, forward: Forward) -> str:
    if forward.is_reference:
        return _HELP_FOR_A_REFERENCE
    if forward.site.node in facts.grad_needs.nodes_that_train | facts.escapes.differentiated_nodes:
        function = forward.site.context.frame.function
        if function is not None and (flag := training_flag(function)) is not None:
            return f"training runs this line too: put it under `with torch.set_grad_enabled({flag}):`"
        if function is not None and "grad" in map(n.last_name, function.scope.calls):
            return (
                "its function takes gradients in any mode: turn grad off for this call alone, when it is not training"
            )
        return "training runs this line too: turn grad off only in the callers that do not train"
    if no_grad.may_also_train(facts, forward.site.node):
        return "turn grad off only where no `backward()` follows: `with torch.set_grad_enabled(will_call_backward):`"
    has_inner_call = any(isinstance(each, n.Call) for each in list(n.descendants(forward.site.node))[1:])
    if has_inner_call and facts.grad_needs.lie_in(forward.site.node):
        return (
            "compute its arguments first, as they may need a gradient, and run only this call under `torch.no_grad()`"
        )
    return "run this call under `with torch.no_grad():` when it is not training"


def _labels(forward: Forward, callers: list[Site]) -> list[Label]:
    call = forward.call
    labels = [Label(call.eval_call, "eval mode does not turn grad off")] if call.eval_call else []
    if forward.site.node is not call.node:
        labels.append(Label(call.site, "the graph is recorded here"))
    return labels + [Label(each, "called from here with grad on") for each in callers]
