"""A pyplot figure is opened again and again during training or evaluation, and never closed.

## Why it matters

pyplot keeps every figure, with the arrays drawn in it, until it is closed. Host memory grows by megabytes a figure.
It is a note where a figure is opened only once in 20 epochs or more.

## Example

```python
def train(model, loader):
    for step, x in enumerate(loader):
        F.mse_loss(model(x), x).backward()
        figure = plt.figure()
        figure.savefig(f"{step}.png")
```

## Use instead

```python
def train(model, loader):
    for step, x in enumerate(loader):
        F.mse_loss(model(x), x).backward()
        figure = plt.figure()
        figure.savefig(f"{step}.png")
        plt.close(figure)
```

## When it stays silent

No loop of training or evaluation opens it.
"""

from __future__ import annotations

from collections.abc import Iterable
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
    Comparison,
    Loop,
    birth,
    is_in_last_pass,
    is_over_loader,
    varies_with,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_CLOSE_A_FIGURE = ("add_figure", "log_figure", "figure_to_image")
_RARE = 20
exempt = Exemptions["Figure"]()


class Figure(NamedTuple):
    call: Call
    loop: Loop


@rule("MEM408", "unclosed-figure", "warning or note", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls("matplotlib.pyplot.figure", "matplotlib.pyplot.subplots"):
        loops = [each for each in written_loops(call.context) if not is_in_last_pass(call.site, each)]
        if (loop := next((each for each in loops if _is_long(facts, each)), None)) is None:
            continue
        # The finding lies with the loop, where the figure is opened by a helper of another file.
        site = next(each for each in call.site.call_path() if each.module is loop.context.frame.module)
        yield exempt(facts, Figure(call, loop), site, call.site) or Diagnostic(
            site,
            Severity.NOTE if _is_rare(facts, call, loop) else Severity.WARNING,
            "a new figure is opened each time, and pyplot keeps them all",
            "call `plt.close(figure)` after saving it",
            [Label(call.site, "the figure is opened here")] if site.node is not call.node else [],
        )


def _is_long(facts: Facts, loop: Loop) -> bool:
    return facts.loops.trains(loop) or (is_over_loader(loop) and facts.loops.runs_model(loop) and not loop.exits_early)


def _is_rare(facts: Facts, call: Call, loop: Loop) -> bool:
    """`if epoch % 50 == 0:`."""
    tests = (test for each in call.context.branches() for test in each.tests if loop.node.contains(test))
    remainders = (each for test in tests for each in n.descendants(test) if isinstance(each, n.Binary))
    periods = (each.right.value for each in remainders if each.operator == "%" and isinstance(each.right, n.Literal))
    return not facts.loops.is_batch_loop(loop) and any(isinstance(each, int) and each >= _RARE for each in periods)


@exempt.when("reused", "the figure has the same number each time, and so is reused")
def reused(facts: Facts, figure: Figure) -> bool:
    number = figure.call.argument(0 if figure.call.name.endswith("figure") else None, "num")
    return number is not None and not varies_with(number, figure.loop)


@exempt.when("first-use", "it is opened only on first use, under a test such as `is None` or `not in`")
def first_use(facts: Facts, figure: Figure) -> bool:
    outside = set(figure.loop.context.branches())
    conditions = [each.condition for each in figure.call.context.branches() if each.condition and each not in outside]
    statement = figure.call.site.module.statement_at(figure.call.node)
    targets = statement.targets if isinstance(statement, n.Assign) else []
    own = _dotted_names(targets) - {"self"}
    written = (test for each in figure.call.context.branches() if each not in outside for test in each.tests)
    if own & _dotted_names(written):
        return True
    tests = [(each.test.operator, each.holds) for each in conditions if isinstance(each.test, Comparison)]
    return any(operator in (("is", "is not") if holds else ("in", "not in")) for operator, holds in tests)


def _dotted_names(nodes: Iterable[n.Node]) -> set[str]:
    parts = (each for node in nodes for each in n.descendants(node) if isinstance(each, n.Name | n.Attribute))
    return set(filter(None, map(n.dotted_name, parts)))


@exempt.when("whole-runs", "each pass trains a new model, so there are few passes")
def whole_runs(facts: Facts, figure: Figure) -> bool:
    return any(
        each.receiver and figure.loop.encloses(birth(each.receiver)) for each in facts.loops.forwards_in(figure.loop)
    )


@exempt.when("closed", 'the loop calls `plt.close`, `plt.show` or `add_figure`, or the project `plt.close("all")`')
def closed(facts: Facts, figure: Figure) -> bool:
    loop = figure.loop
    reached = facts.trace.named_inside(loop, "close", "show", "add_figure")
    if any(each.name.startswith("matplotlib") or each.method == "add_figure" for each in reached):
        return True
    frames = [each.context.frame for each in figure.call.site.call_path() if loop.encloses(each.context)]
    regions = [loop.node if each is loop.context.frame else each.function or loop.node for each in frames]
    written = (each for region in regions for each in n.descendants(region) if isinstance(each, n.Call))
    return any(map(_closes, written)) or facts.index.calls_anywhere("close", "close:all")


def _closes(call: n.Call) -> bool:
    *owners, name = (n.dotted_name(call.callee) or "").split(".")
    return name in _CLOSE_A_FIGURE or (name in ("close", "show") and owners[-1:] in (["plt"], ["pyplot"], ["pylab"]))
