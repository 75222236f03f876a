"""Backward fills gradients for a network that no optimizer holds.

## Why it matters

The gradient has to pass through the network, as through a perceptual loss or on its way to an optimized picture. But
while the weights require a gradient, backward also makes one for each of them, which doubles the network's size, and
the forward pass keeps each layer's input to compute it. Nothing reads those gradients.

It is a warning where an optimizer steps, and a note for one gradient of an input, for a few linear layers, and for a
network that comes from a caller out of view.

## Example

```python
def dream(picture):
    net = torchvision.models.vgg19(weights="DEFAULT").cuda().eval()
    optimizer = torch.optim.Adam([picture.requires_grad_()])
    for _ in range(500):
        optimizer.zero_grad()
        net(picture)[0, 7].neg().backward()
        optimizer.step()
```

## Use instead

```python
def dream(picture):
    net = torchvision.models.vgg19(weights="DEFAULT").cuda().eval()
    net.requires_grad_(False)
    optimizer = torch.optim.Adam([picture.requires_grad_()])
    for _ in range(500):
        optimizer.zero_grad()
        net(picture)[0, 7].neg().backward()
        optimizer.step()
```

## When it stays silent

The network is frozen, an optimizer holds it or a part of it, or it goes to code out of view. `torch.autograd.grad`
fills no gradients. Where no gradient has to pass through the network, the finding is MEM201.

## Fix

Adds `requires_grad_(False)` after the line that builds the network. It is unsafe: code out of view may train it.
"""

from __future__ import annotations

from itertools import islice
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
    Backward,
    Call,
    Kind,
    Op,
    Value,
    birth,
    hints,
    identity,
    is_built_in_view,
    is_perceptron,
    nearby,
    open_inputs,
    owners,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

exempt = Exemptions["Unfrozen"]()


class Unfrozen(NamedTuple):
    forward: Call
    backward: Backward


@rule("MEM205", "unfrozen-weights", "warning or note", exempt, has_fix=True, asks_callers=True)
def check(facts: Facts) -> Verdicts:
    seen: set[Value] = set()
    for call in facts.trace.applications if facts.backwards else ():
        if not _passes_a_gradient_on(facts, call) or not call.context.root.counts:
            continue
        model = _outermost_left_out(facts, call)
        passes = (each for output in _outputs(facts, call) for each in facts.escapes.backwards_through(output))
        backward = next((each for each in passes if each.fills_grad), None)
        if model is not None and backward is not None and model not in seen:
            seen.add(model)
            found = Unfrozen(call, backward)
            yield exempt(facts, found, backward.site, call.site) or _diagnose(facts, found, model)


def _passes_a_gradient_on(facts: Facts, call: Call) -> bool:
    given = [each.values for each in (call, call.context.forward) if each is not None and each.receiver is not None]
    return facts.roles.of(call) is Kind.MODULE and all(any(map(facts.autograd.has_graph, each)) for each in given)


def _outputs(facts: Facts, call: Call) -> list[Value]:
    """Those that its own weights would give a graph."""
    if call.followed:
        return facts.autograd.started_by(call)
    return [call.result] if call.result is not None and call.result in facts.autograd.sources else []


def _outermost_left_out(facts: Facts, call: Call) -> Value | None:
    assert call.receiver is not None
    if not facts.optimizers.leaves_out(call.receiver):
        return None
    wholes = [each for each in owners(call.receiver) if each.kind is Kind.MODULE and each.call is not None]
    return next(filter(facts.optimizers.leaves_out, reversed(wholes)), identity(call.receiver))


def _diagnose(facts: Facts, found: Unfrozen, model: Value) -> Diagnostic:
    call, backward = found
    whole = call.context.forward
    is_whole_left_out = whole is not None and whole.receiver is not None and facts.optimizers.leaves_out(whole.receiver)
    outer = whole.site if whole is not None and is_whole_left_out else call.site
    name = quoted(Place(outer.node.callee, outer.module), "the network") if isinstance(outer.node, n.Call) else "it"
    is_lasting = not any(each.encloses(birth(model)) for each in islice(written_loops(backward.context), 1))
    is_sure = is_built_in_view(call.receiver or model) and not model.made_by.endswith(".load")  # it may come frozen
    is_costly = is_sure and is_lasting and _steps(facts, backward) and not is_perceptron(call.receiver)
    fix = _freeze(facts, model) if backward.site.module is facts.module else None
    return Diagnostic(
        backward.site if backward.call else call.site.within(backward.context.frame),
        Severity.WARNING if is_costly else Severity.NOTE,
        f"backward fills a gradient for each weight of {name}, which no optimizer holds",
        "call `.requires_grad_(False)` on it once it is built: the gradient still passes through to its input",
        [Label(outer, "its weights join the graph here")],
        fix,
        hangs_on=None if is_built_in_view(call.receiver or model) else call.context,
    )


def _steps(facts: Facts, backward: Backward) -> bool:
    return backward.call is None or bool(facts.trace.named_inside(backward.context.root, "step"))


def _freeze(facts: Facts, model: Value) -> Fix | None:
    if model.call is None or model.site.module is not facts.module or model.kind is not Kind.MODULE:
        return None
    statement = facts.module.statement_at(model.node)
    name = n.dotted_name(statement.targets[0]) if isinstance(statement, n.Assign) else None
    added = edits.line_after(facts.module, statement, f"{name}.requires_grad_(False)") if name else None
    return Fix(f"Freeze `{name}`", [added], is_safe=False) if added else None


@exempt.when("only-some-inputs", "`backward` is told which inputs to fill")
def only_some_inputs(facts: Facts, found: Unfrozen) -> bool:
    return found.backward.call is not None and "inputs" in found.backward.call.keywords


@exempt.when("frozen-in-parts", "a library builds the network, and the program freezes parts that may be all it runs")
def frozen_in_parts(facts: Facts, found: Unfrozen) -> bool:
    assert found.forward.receiver is not None
    built = (each for each in owners(found.forward.receiver) if each.op is Op.LIBRARY)
    return any(cell.value.is_frozen for each in built for cell in (each.cells or {}).values())


@exempt.when("watched", "the network's gradients are read or hooked, as for a class activation map")
def watched(facts: Facts, found: Unfrozen) -> bool:
    assert found.forward.receiver is not None
    wholes = set(owners(found.forward.receiver))
    read = [each.value for each in facts.trace.inside(found.backward.context.root, facts.trace.grad_reads)]
    asked = facts.trace.named(*(name for name in facts.trace.calls if "grad" in hints.words_in(name)))
    read += [each.receiver for each in asked if each.receiver and each.method.startswith("get")]
    if any(not wholes.isdisjoint(owners(each)) for each in read):
        return True
    return bool(facts.trace.named("register_backward_hook", "register_full_backward_hook", "register_hook"))


@exempt.when("no-sign-of-a-use", "neither an optimizer nor an input that requires a gradient is in view")
def no_sign_of_a_use(facts: Facts, found: Unfrozen) -> bool:
    is_for_input = not facts.autograd.requested.isdisjoint(nearby(found.forward.values, open_inputs))
    return not (facts.optimizers.built and _steps(facts, found.backward)) and not is_for_input


@exempt.when("cpu-only", "the program builds the network itself and never moves it, or names no GPU at all")
def cpu_only(facts: Facts, found: Unfrozen) -> bool:
    return facts.host_only.runs([found.forward])
