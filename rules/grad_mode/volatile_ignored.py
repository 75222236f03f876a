"""`volatile=True` is relied on to turn grad off.

## Why it matters

It has done nothing since PyTorch 0.4. Code that was written to evaluate without a graph now records one for every
batch. It is a note in a data set, where nothing shows that the tensor meets a model.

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

The flag is not known to be True. The word belongs to something other than a tensor.

## Fix

Drops the argument and puts `torch.no_grad()` on the function or the loop, where that holds the forward pass and
nothing that needs a gradient. It is unsafe.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Fix,
    Place,
    Severity,
    Verdicts,
    edits,
    no_grad,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Grad,
    Kind,
    Op,
    Value,
    extents,
    hints,
    identities,
    is_frozen,
    literal,
    nearby,
    reach,
    torch_names,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_MESSAGE = "`volatile` has done nothing since PyTorch 0.4: grad stays on"
_HELP = "run the forward pass under `with torch.no_grad():` instead, unless a `backward()` goes through it"
exempt = Exemptions["Volatile"]()


class Volatile:
    """A `Variable` with the flag, and what becomes of it."""

    def __init__(self, facts: Facts, call: Call) -> None:
        self.call, trace, root = call, facts.trace, call.context.root
        self.backward = next((each for each in trace.inside(root, trace.backwards) if each.time > call.time), None)
        self.trained = reach(self.backward.objectives) if self.backward else set()
        self.takers = [
            each
            for each in trace.inside(root, trace.applications)
            if self.goes_into(each.values) and each.context.grad is not Grad.OFF and _has_weights(facts, each)
        ]

    def goes_into(self, values: list[Value]) -> bool:
        sources = nearby(values, lambda each: each.inputs)
        return any(each.node is self.call.node and each.context.frame is self.call.context.frame for each in sources)


@rule("MEM204", "volatile-ignored", "error or note", exempt, has_fix=True, comes_before=("MEM201",), asks_callers=True)
def check(facts: Facts) -> Verdicts:
    module = facts.module
    for call in facts.calls(torch_names.VARIABLE):
        node, context = call.node, call.context
        argument = node.argument("volatile") if isinstance(node, n.Call) and call.site.module is module else None
        if argument is None or literal(call.keywords.get("volatile")) is not True:
            continue
        hangs_on = None if facts.trace.inside(context.root, facts.loops.updates) else context
        region, place = _region(facts, node), Place(argument, module)
        volatile = Volatile(facts, call)
        yield exempt(facts, volatile, place) or Diagnostic(
            place,
            Severity.NOTE if _only_prepares_data(facts, volatile) else Severity.ERROR,
            _MESSAGE,
            _HELP,
            fix=_replace(facts, call, argument, region),
            covers=region,
            hangs_on=hangs_on,
        )
    for write in facts.attribute_writes:
        is_flag = isinstance(write.node, n.Attribute) and write.node.name == "volatile" and literal(write.value) is True
        is_weight = any(each.op is Op.WEIGHTS for each in identities(write.holder))
        is_tensor = (
            not is_weight and write.holder.kind in (Kind.TENSOR, Kind.UNKNOWN) and "torch" in module.imported_packages
        )
        if is_flag and is_tensor and write.context.grad is Grad.ON and write.site.module is module:
            yield Diagnostic(write.site, Severity.ERROR, _MESSAGE, _HELP, covers=_region(facts, write.node))


def _only_prepares_data(facts: Facts, volatile: Volatile) -> bool:
    """A data set hands it to something that only a name suggests to be a model."""
    is_in_dataset = any(map(extents.is_dataset_method, volatile.call.context.frames()))
    return is_in_dataset and not any(each.eval_call or facts.roles.is_sure(each) for each in volatile.takers)


def _region(facts: Facts, node: n.Node) -> n.Node:
    """The loop or the function in which the tensor is used."""
    around = facts.module.tree.statements_around(node.start)
    return next((each for each in reversed(around) if isinstance(each, n.Repeat | n.Function)), around[-1])


def _replace(facts: Facts, call: Call, argument: n.Argument, region: n.Node) -> Fix | None:
    calls = facts.trace.inside(call.context.root, facts.trace.applications)
    runs_model = any(region.contains(each.node) and each.site.module is facts.module for each in calls)
    if not runs_model or not isinstance(argument.value, n.Literal) or facts.grad_needs.lie_in(region):
        return None
    assert isinstance(call.node, n.Call)
    fix = no_grad.turn_grad_off(facts, call.node, whole_function=True, loop=region)
    return fix and Fix(
        fix.message, [*fix.edits, edits.without_argument(facts.module, call.node, argument)], is_safe=False
    )


def _has_weights(facts: Facts, call: Call) -> bool:
    """It may, or it is a loss."""
    assert call.receiver is not None
    role, outermost = facts.roles.of(call), call.context.forward or call
    is_unresolved_function = role is Kind.UNKNOWN and call.receiver.op is Op.UNKNOWN and call.context.frame.caller
    inner = (
        each for each in facts.trace.inside(call.context.root, facts.trace.applications) if each.context.forward is call
    )
    if call.followed and (layers := list(inner)) and all(facts.roles.of(each) is Kind.LAYER for each in layers):
        return facts.autograd.has_graph(call.result) if call.result else False
    return not (role is Kind.LAYER or is_unresolved_function or is_frozen(outermost.receiver or call.receiver))


@exempt.when("grad-off", "grad is already off there, or may be")
def grad_off(facts: Facts, volatile: Volatile) -> bool:
    return volatile.call.context.grad is not Grad.ON


@exempt.when("constant", "the tensor is a constant of a constructor")
def constant(facts: Facts, volatile: Volatile) -> bool:
    return volatile.call.context.frame.name == "__init__"


@exempt.when("trained-on", "training takes the tensor with grad on, as an input of every forward or as a target")
def trained_on(facts: Facts, volatile: Volatile) -> bool:
    context, forwards = volatile.call.context, facts.trace.inside(volatile.call.context.root, facts.loops.forwards)
    trained = [each for each in forwards if each.result in volatile.trained]
    if trained and all(volatile.goes_into(each.values) for each in trained):
        return True
    step = next((each for each in written_loops(context) if not isinstance(each.node, n.Comprehension)), None)
    is_in_step = (
        volatile.backward is not None
        and step is not None
        and next(written_loops(volatile.backward.context), None) is step
    )
    return is_in_step and not any(each in forwards for each in volatile.takers)


@exempt.when("meets-no-model", "the tensor meets no weights that are trained")
def meets_no_model(facts: Facts, volatile: Volatile) -> bool:
    takers = volatile.takers
    if not takers:
        return not _may_reach_a_model(facts, volatile)
    if any(facts.roles.of(each) is not Kind.LOSS for each in takers):
        return False
    # Only losses take it: these are labels, which count beside a forward that is not trained.
    has_others = len(facts.trace.inside(volatile.call.context.root, facts.trace.applications)) > len(takers)
    return not has_others or any(each.result in volatile.trained for each in takers)


def _may_reach_a_model(facts: Facts, volatile: Volatile) -> bool:
    """True if it goes out of view, other than to a plain function of the project that has no model to run."""
    trace, root = facts.trace, volatile.call.context.root
    given = [each for each in trace.named_inside(root, *trace.calls) if each.skipped and _may_run_a_model(each.skipped)]
    return (
        volatile.goes_into([each.value for each in trace.inside(root, trace.returns)])
        or volatile.call.result in facts.escapes.stored
        or any(volatile.goes_into(each.values) for each in given)
    )


def _may_run_a_model(function: n.Function) -> bool:
    words = function.scope.names | function.scope.attributes
    return function.owner is not None or any(hints.suggests(each, hints.MODEL) for each in words)
