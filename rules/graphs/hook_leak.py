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

The hook overwrites one slot, or its list is emptied. The handle is removed. The script runs its model outside
any loop or function. Each pass of the loop hooks another module. A constructor that hooks a module it was given, and
drops the handle, draws only a note.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from memlint.analysis.context import Repetition, Site
from memlint.analysis.events import Call
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.retention import Way
from memlint.analysis.facts.steps import is_called_each_step, repeating, varies_with
from memlint.analysis.values import (
    Closure,
    Instance,
    birth,
    identity,
    owners,
)
from memlint.knowledge import libraries
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Label, Severity, graph_report, rule
from memlint.source import nodes as n
from memlint.source.comments import without_comments


@rule("MEM106", "hook-leak", "error, warning or note", comes_before=("MEM101", "MEM102"))
def check(facts: Facts) -> Iterator[Diagnostic]:
    for growth in facts.growths:
        if growth.is_in_hook and growth.way is not Way.FED_BACK:
            yield Diagnostic(
                graph_report.place_of(growth),
                Severity.ERROR,
                f"this hook adds to {graph_report.holder_of(growth)} at every forward, and each tensor keeps its graph",
                "overwrite one slot, or store `.detach().cpu()` and empty the list after use",
                [Label(Site(growth.kept.loop.node, growth.kept.loop.context), "the hook is registered here")],
            )
    for call in facts.method_calls(*sorted(libraries.MODULE_HOOKS)):
        if _is_never_removed(call):
            yield from _piling_up(facts, call)


def _is_never_removed(call: Call) -> bool:
    """The handle is dropped, or nothing in the file could remove it or pass it on."""
    module = call.site.module
    statement, code = module.statement_at(call.node), without_comments(module.document.text)
    is_dropped = isinstance(statement, n.Evaluate) and call.node in statement.values
    clears_hooks = re.search(r"\._(forward|backward)\w*_hooks", code) is not None
    return not clears_hooks and (is_dropped or not re.search(r"\.remove\(|return", code))


def _piling_up(facts: Facts, call: Call) -> Iterator[Diagnostic]:
    assert call.receiver is not None
    context = call.context
    for loop in repeating(call.context):
        is_step = is_called_each_step(loop) or (loop.repetition is Repetition.WRITTEN and facts.steps.runs_model(loop))
        is_same_module = not varies_with(call.receiver, loop) and not loop.encloses(birth(identity(call.receiver)))
        if is_step and is_same_module and context.is_always_run_by(loop):
            site = call.site.within(loop.context.frame)
            yield Diagnostic(
                site,
                Severity.WARNING,
                "every pass adds another hook to the same module, and none is removed",
                "register the hook once, or keep the handle and call `handle.remove()`",
                [Label(call.site, "the hook is registered here")] if site.node is not call.node else [],
            )
            return
        context = loop.context
    hook = call.argument(0, "hook")
    is_given = any(each.op == "parameter" for each in owners(call.receiver))
    if call.context.frame.name == "__init__" and is_given and isinstance(hook, Closure) and _collects(hook):
        yield Diagnostic(
            call.site,
            Severity.NOTE,
            "the handle is dropped, so the module keeps this object alive and feeds it for good",
            "keep the handle, and offer a method that calls `handle.remove()`",
        )


def _collects(hook: Closure) -> bool:
    return (
        isinstance(hook.receiver, Instance)
        and hook.receiver.kind is not Kind.MODULE
        and hook.function.scope.mentions("append")
    )
