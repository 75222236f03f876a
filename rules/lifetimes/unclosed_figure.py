"""A pyplot figure is opened again and again during training or evaluation, and never closed.

## Why it matters

pyplot keeps every figure, with the arrays drawn in it, until it is closed. Host memory grows by megabytes a figure.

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

The loop calls `plt.close`, `plt.show` or TensorBoard's `add_figure`, or the figure has a number and so is reused.
It is opened only on first use, under a test such as `is None` or `not in`. The project calls
`plt.close("all")`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from memlint.analysis.context import Loop
from memlint.analysis.events import Call
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import is_in_last_pass, is_over_loader, written_loops
from memlint.analysis.values import birth
from memlint.rulekit import Diagnostic, Label, Severity, rule
from memlint.source import nodes as n
from memlint.source.comments import without_comments

_CLOSES = r"\b(plt|pyplot|pylab)\.(close|show)\(|add_figure|log_figure|figure_to_image"
_CLOSES_ALL = r"""(?m)^[^#\n]*\.close\((fig=)?["']all["']\)"""


@rule("MEM408", "unclosed-figure", "warning")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.calls("matplotlib.pyplot.figure", "matplotlib.pyplot.subplots"):
        is_reused = "num" in call.keywords or (call.name.endswith("figure") and bool(call.arguments))
        loops = [each for each in written_loops(call.context) if not is_in_last_pass(call.site, each)]
        loop = next((each for each in loops if _is_long(facts, each)), None)
        if (
            is_reused
            or loop is None
            or _is_first_use(call, loop)
            or _is_over_whole_runs(facts, loop)
            or _is_closed(facts, call, loop)
        ):
            continue
        site = next((each for each in call.site.call_path() if each.module is facts.module), call.site)
        if site.node is call.node or loop.context.frame.module is facts.module:
            yield Diagnostic(
                site,
                Severity.WARNING,
                "a new figure is opened each time, and pyplot keeps them all",
                "call `plt.close(figure)` after saving it",
                [Label(call.site, "the figure is opened here")] if site.node is not call.node else [],
            )


def _is_long(facts: Facts, loop: Loop) -> bool:
    return facts.steps.trains(loop) or (is_over_loader(loop) and facts.steps.runs_model(loop) and not loop.exits_early)


def _is_first_use(call: Call, loop: Loop) -> bool:
    """It stands under `if name not in self.axes` or `if figure is None`."""
    outside = set(loop.context.branches())
    for branch in call.context.branches():
        test = branch.node.test if isinstance(branch.node, n.If) and branch not in outside else None
        if isinstance(test, n.Comparison) and test.operator in (("not in", "is"), ("in", "is not"))[branch.arm]:
            return True
    return False


def _is_closed(facts: Facts, call: Call, loop: Loop) -> bool:
    if facts.written.project_mentions(".close(", _CLOSES_ALL):
        return True
    frames = [each.context.frame for each in call.site.call_path() if loop.encloses(each.context)]
    texts = [
        each.module.text(each.scope.definition)
        if each.scope.definition and each is not loop.context.frame
        else each.module.text(loop.node)
        for each in frames
    ]
    closings = [
        each
        for name in ("close", "show", "add_figure")
        for each in facts.trace.calls.get(name, ())
        if loop.encloses(each.context)
    ]
    return any(re.search(_CLOSES, without_comments(each)) for each in texts) or any(
        each.name.startswith("matplotlib") or each.method == "add_figure" for each in closings
    )


def _is_over_whole_runs(facts: Facts, loop: Loop) -> bool:
    """Each pass trains a new model, so there are few passes."""
    return any(each.receiver and loop.encloses(birth(each.receiver)) for each in facts.steps.forwards)
