"""`volatile=True` is relied on to turn grad off.

## Why it matters

It has done nothing since PyTorch 0.4. Code that was written to evaluate without a graph now records one for every
batch.

## Example

```python
def test(model, loader):
    for x, _ in loader:
        x = torch.autograd.Variable(x, volatile=True)
        print(model(x).argmax(1))
```

## Use instead

```python
@torch.no_grad()
def test(model, loader):
    for x, _ in loader:
        print(model(x).argmax(1))
```

## When it stays silent

Grad is already off there. The flag is not known to be True. The word belongs to something other than a tensor. The
tensor is a constant of a constructor, is a target of training, goes into every forward that is trained, or meets no
weights that are trained.

## Fix

Drops the argument and puts `torch.no_grad()` on the function or the loop, where that holds the forward pass and
nothing that needs a gradient. It is unsafe.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Grad
from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    literal,
)
from memlint.knowledge import libraries
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Fix, Place, Severity, edits, rule
from memlint.rulekit.no_grad import turn_grad_off
from memlint.source import nodes as n

_MESSAGE = "`volatile` has done nothing since PyTorch 0.4: grad stays on"
_HELP = "run the forward pass under `with torch.no_grad():` instead, unless a `backward()` goes through it"


@rule("MEM204", "volatile-ignored", "error", has_fix=True, comes_before=("MEM201",))
def check(facts: Facts) -> Iterator[Diagnostic]:
    module = facts.module
    for call in facts.written.calls_of([libraries.VARIABLE]):
        argument = call.argument("volatile")
        if argument is None or (isinstance(argument.value, n.Literal) and not argument.value.value):
            continue
        if facts.may_be_volatile_with_grad(call):
            region = _region(facts, call)
            fix = _replace(facts, call, argument, region)
            yield Diagnostic(Place(argument, module), Severity.ERROR, _MESSAGE, _HELP, fix=fix, covers=region)
    for write in facts.trace.attribute_writes:
        is_flag = isinstance(write.node, n.Attribute) and write.node.name == "volatile" and literal(write.value) is True
        is_tensor = write.holder.kind in (Kind.TENSOR, Kind.UNKNOWN) and "torch" in module.imported_packages
        if (
            is_flag
            and is_tensor
            and write.context.grad is Grad.ON
            and write.context.root.counts
            and write.site.module is module
        ):
            yield Diagnostic(write.site, Severity.ERROR, _MESSAGE, _HELP, covers=_region(facts, write.node))


def _region(facts: Facts, node: n.Node) -> n.Node:
    """The loop or the function in which the tensor is used."""
    around = facts.module.tree.statements_around(node.start)
    return next((each for each in reversed(around) if isinstance(each, n.Repeat | n.Function)), around[-1])


def _replace(facts: Facts, call: n.Call, argument: n.Argument, region: n.Node) -> Fix | None:
    runs_model = any(
        each.node is not call and region.contains(each.node) and each.site.module is facts.module
        for each in facts.trace.applications
    )
    if not runs_model or not isinstance(argument.value, n.Literal) or facts.needs_grad(region):
        return None
    fix = turn_grad_off(facts, call, whole_function=True, loop=region)
    return fix and Fix(fix.message, [*fix.edits, edits.without_argument(facts.module, call, argument)], is_safe=False)
