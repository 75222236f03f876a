"""A hook collects attached tensors without bound, or hooks pile up on one module.

## Why it matters

A forward hook runs at every step, and each output that it keeps holds the graph up to that layer. A hook also lives
as long as its module, with everything that it refers to, until its handle is removed.

## Example

```python
model, seen = nn.Linear(8, 8), []
model.register_forward_hook(lambda module, args, out: seen.append(out))
```

## Use instead

```python
model, seen = nn.Linear(8, 8), {}
model.register_forward_hook(lambda module, args, out: seen.update(last=out))
```

## When it stays silent

The hook overwrites one slot. Each pass of the loop hooks another module. A constructor that hooks a module it was
given, and drops the handle, draws only a note.
"""

from __future__ import annotations

from typing import Any

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    graph_report,
    rule,
)
from memlint.rulekit.terms import (
    Accumulation,
    Call,
    Closure,
    Grad,
    Instance,
    KeptGraph,
    Kind,
    Loop,
    Module,
    Op,
    Repetition,
    Setting,
    Site,
    Value,
    birth,
    identity,
    is_argument,
    is_called_each_step,
    is_ever_reset,
    repeating,
    torch_names,
    varies_with,
)
from memlint.rulekit.terms import nodes as n

_LIST_LAYERS = ("modules", "named_modules", "children", "named_children")
exempt_hook = Exemptions[KeptGraph]()
exempt_registration = Exemptions[Call]()


@rule(
    "MEM106",
    "hook-leak",
    "error, warning or note",
    Exemptions[Any](exempt_hook, exempt_registration),
    comes_before=("MEM101", "MEM102"),
)
def check(facts: Facts) -> Verdicts:
    for graph in facts.kept_graphs:
        if graph.setting is Setting.HOOK and graph.how is not Accumulation.FED_BACK:
            loop = graph.retention.loop
            yield exempt_hook(facts, graph, graph.site) or Diagnostic(
                graph_report.place_of(graph),
                Severity.ERROR,
                f"this hook adds to {graph_report.holder_of(graph)} at every forward, and each tensor keeps its graph",
                "overwrite one slot, or store `.detach().cpu()` and empty the list after use",
                [Label(Site(loop.node, loop.context), "the hook is registered here")],
            )
    for call in facts.method_calls(*sorted(torch_names.MODULE_HOOKS)):
        if (diagnostic := _piling_up(facts, call) or _dropped_by_constructor(call)) is not None:
            yield exempt_registration(facts, call, diagnostic.at) or diagnostic


def _piling_up(facts: Facts, call: Call) -> Diagnostic | None:
    assert call.receiver is not None
    context, model = call.context, call.receiver
    for loop in repeating(call.context):
        if (whole := _model_gone_through(loop)) is not None:
            context, model = loop.context, whole
            continue
        is_step = is_called_each_step(loop) or (loop.repetition is Repetition.WRITTEN and facts.loops.runs_model(loop))
        is_same_module = not varies_with(model, loop) and not loop.encloses(birth(identity(model)))
        is_same_module |= model is not call.receiver and model.op is Op.PARAMETER and is_called_each_step(loop)
        if is_step and is_same_module and context.is_always_run_by(loop):
            site = call.site.within(loop.context.frame)
            return Diagnostic(
                site,
                Severity.WARNING,
                "every pass adds another hook to the same module, and none is removed",
                "register the hook once, or keep the handle and call `handle.remove()`",
                [Label(call.site, "the hook is registered here")] if site.node is not call.node else [],
            )
        context = loop.context
    return None


def _model_gone_through(loop: Loop) -> Value | None:
    """The `model` of `for layer in model.modules()`."""
    call = loop.iterable.call if loop.iterable is not None else None
    if call is None or call.method not in _LIST_LAYERS or call.receiver is None:
        return None
    return call.receiver.owner if call.receiver.key == call.method else call.receiver


def _dropped_by_constructor(call: Call) -> Diagnostic | None:
    hook = call.argument(0, "hook")
    if call.context.frame.name != "__init__" or call.receiver is None or not is_argument(call.receiver):
        return None
    is_of_helper = (
        isinstance(hook, Closure) and isinstance(hook.receiver, Instance) and hook.receiver.kind is not Kind.MODULE
    )
    if not is_of_helper or not isinstance(hook, Closure) or not hook.function.scope.mentions("append"):
        return None
    return Diagnostic(
        call.site,
        Severity.NOTE,
        "the handle is dropped, so the module keeps this object alive and feeds it for good",
        "keep the handle, and offer a method that calls `handle.remove()`",
    )


@exempt_hook.when("feeds-a-loss", "what the hook collects is differentiated")
def feeds_a_loss(facts: Facts, graph: KeptGraph) -> bool:
    return graph.is_differentiated


@exempt_hook.when("grad-off", "every forward in view runs without grad")
def grad_off(facts: Facts, graph: KeptGraph) -> bool:
    return bool(facts.loops.forwards) and all(each.context.grad is not Grad.ON for each in facts.loops.forwards)


@exempt_hook.when("runs-once", "the script runs its model outside any loop or function")
def runs_once(facts: Facts, graph: KeptGraph) -> bool:
    calls = facts.loops.forwards
    return bool(calls) and all(each.context.frame.function is None and each.context.loop is None for each in calls)


@exempt_hook.when(
    "emptied-or-removed", "the list is emptied or the hook removed, and its tensors may be wanted for a loss"
)
def emptied_or_removed(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    is_removed = _removes_a_handle(kept.loop.context.frame.module)
    return not facts.devices.is_copied_to_host(kept.term) and (is_removed or is_ever_reset(facts, kept))


@exempt_registration.when("handle-is-kept", "the handle is kept, and may be removed")
def handle_is_kept(facts: Facts, call: Call) -> bool:
    module = call.site.module
    if module.mentions("_forward_hooks", "_forward_pre_hooks", "_backward_hooks"):
        return True
    statement = module.statement_at(call.node)
    is_dropped = isinstance(statement, n.Evaluate) and call.node in statement.values
    function = call.context.frame.function
    may_be_used_elsewhere = function is not None and not _is_unread_local(statement, function)
    return not is_dropped and (_removes_a_handle(module) or may_be_used_elsewhere)


def _removes_a_handle(module: Module) -> bool:
    """`os.remove` and a list's take an argument. A handle also removes its hook when it is left as a context."""
    registrations = module.calls_named(*sorted(torch_names.MODULE_HOOKS))
    entered = [each.value for call in module.calls_named("enter_context") for each in call.arguments]
    is_entered = any(each in entered or isinstance(module.statement_at(each), n.With) for each in registrations)
    return is_entered or any(not each.arguments for each in module.calls_named("remove"))


def _is_unread_local(statement: n.Statement, function: n.Function) -> bool:
    target = statement.targets[0] if isinstance(statement, n.Assign) else None
    if not isinstance(target, n.Name) or target.name not in function.scope.bound:
        return False
    return sum(isinstance(each, n.Name) and each.name == target.name for each in n.descendants(function)) == 1
