"""The losses of independent batches are gathered for one backward pass.

## Why it matters

Each loss keeps the activations of its batch until `backward()`, so ten small batches need as much memory as one that is
ten times the size. Gradients add up by themselves: a backward pass for each batch gives the same step, with one batch
in memory.

## Example

```python
def step(model, loader, optimizer):
    total = 0
    for x, y in loader:
        total = total + F.cross_entropy(model(x), y)
    (total / len(loader)).backward()
    optimizer.step()
```

## Use instead

```python
def step(model, loader, optimizer):
    for x, y in loader:
        (F.cross_entropy(model(x), y) / len(loader)).backward()
    optimizer.step()
```

## When it stays silent

The loop draws no batches, as one over time steps, layers or the samples of one batch. What it gathers are features for
a joint loss.
"""

from __future__ import annotations

from typing import NamedTuple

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
    Backward,
    Carried,
    KeptGraph,
    Kind,
    Link,
    Op,
    Repetition,
    Retention,
    Value,
    birth,
    draws_batches,
    graph_of,
    identity,
    is_over_loader,
    is_tiny,
    literal,
    nearby,
    open_inputs,
    owners,
    reach,
    upstream,
    varies_with,
    words_in,
)
from memlint.rulekit.terms import nodes as n

_LINEAR = frozenset({"add", "sub", "neg", "mul", "div", "sum", "mean", "stack", "cat", "float", "to", Op.COPY})
exempt = Exemptions["Gathered"]()


class Gathered(NamedTuple):
    graph: KeptGraph
    backward: Backward


@rule("MEM109", "deferred-backward", "warning or note", exempt, comes_before=("MEM103",))
def check(facts: Facts) -> Verdicts:
    for graph in facts.kept_graphs:
        kept = graph.retention
        if graph.how is Accumulation.FED_BACK or not graph.forward or not _draws_batches(facts, graph):
            continue
        passes = [one for each in kept.contents for one in facts.escapes.backwards_through(each) if one.fills_grad]
        if passes and all(_is_deferred(each, kept) for each in passes):
            yield exempt(facts, Gathered(graph, passes[0]), graph.site) or Diagnostic(
                graph_report.place_of(graph),
                Severity.NOTE if is_tiny(graph.forward.receiver) else Severity.WARNING,
                f"{graph_report.holder_of(graph)} keeps the activations of every batch until one `backward()`",
                "call `backward()` on each batch's loss, with the same weight, and step once: the gradients add up",
                [Label(graph.origin_site, "the graph is recorded here"), Label(passes[0].site, "it is freed here")],
            )


def _draws_batches(facts: Facts, graph: KeptGraph) -> bool:
    loop = graph.retention.loop
    is_plain_loop = loop.repetition is Repetition.WRITTEN and loop.context.forward is None
    if not is_plain_loop or (forward := graph.forward) is None or facts.roles.of(forward) is not Kind.MODULE:
        return False
    if isinstance(forward.node, n.Call) and not loop.rebinds.isdisjoint(words_in(forward.node.callee)):
        return False
    model = forward.receiver
    return (
        model is not None
        and draws_batches(loop, forward)
        and not (varies_with(model, loop) or loop.encloses(birth(model)))
    )


def _is_deferred(backward: Backward, kept: Retention) -> bool:
    """It comes after the loop, or in only some of its passes, which then start afresh."""
    if not kept.loop.encloses(backward.context):
        return True
    is_periodic = any(
        each.condition and any(map(_is_remainder_or_length, nearby([each.condition.test], lambda one: one.inputs)))
        for each in backward.context.branches()
    )
    return kept.is_reset and is_periodic and backward.context.branch is not kept.site.context.branch


def _is_remainder_or_length(value: Value) -> bool:
    return value.op is Op.LEN or (isinstance(value.node, n.Binary) and value.node.operator == "%")


@exempt.when("joint-loss", "the objective is more than a weighted sum of the batches' losses")
def joint_loss(facts: Facts, found: Gathered) -> bool:
    kept, autograd = found.graph.retention, facts.autograd
    if not facts.sizes.is_loss_like(kept.term, autograd.has_graph) and not _is_only_summed(facts, found):
        return True
    between = _between(facts, found)
    return not all(_is_linear(facts, each) and not _has_a_later_weight(each, found) for each in between)


def _has_a_later_weight(value: Value, found: Gathered) -> bool:
    """Such as a reward, which is not known when the batch is."""
    factors = nearby(value.inputs[1:], lambda each: each.inputs) if value.op == "mul" else ()
    calls = (each.call for each in factors if each.op is Op.CALL and each.call is not None)
    return any(each.time > found.graph.forward.time for each in calls if found.graph.forward)


def _between(facts: Facts, found: Gathered) -> list[Value]:
    """The operations from the holder to the objective."""
    kept, graph = found.graph.retention, reach(found.backward.objectives)
    later = upstream(kept.contents, lambda each: [one for one in facts.autograd.users.get(each, ()) if one in graph])
    return [each for each in later if each.link is not Link.SAME and each not in kept.contents]


def _is_only_summed(facts: Facts, found: Gathered) -> bool:
    return any(each.op in ("add", "sum", "mean") for each in _between(facts, found))


def _is_linear(facts: Facts, value: Value) -> bool:
    attached = [each for each in value.inputs if facts.autograd.has_graph(each)]
    if value.op in ("mul", "div"):
        return len(attached) == 1 and (value.op == "mul" or attached[0] is value.inputs[0])
    return value.op in _LINEAR


@exempt.when("stateful-model", "the model carries a state from batch to batch, which the program detaches or resets")
def stateful_model(facts: Facts, found: Gathered) -> bool:
    forward = found.graph.forward
    assert forward is not None and forward.receiver is not None
    writes = facts.trace.inside(forward.context.root, facts.trace.attribute_writes)
    epoch = found.graph.retention.loop.context.loop
    resets = [each for each in writes if literal(each.value) is None and epoch and each.context.loop is epoch]
    resets += [each for each in writes if each.value.op in ("detach", Op.DATA)]
    return any(identity(forward.receiver) in owners(each.holder) for each in resets)


@exempt.when("inner-loop", "each batch's loss also updates the weights, and the total is differentiated through that")
def inner_loop(facts: Facts, found: Gathered) -> bool:
    kept = found.graph.retention
    given = [value for call in facts.trace.named_inside(kept.loop, "step", "adapt") for value in call.values]
    return found.graph.origin in reach(given)


@exempt.when("shared-graph", "the batches share a state, or a graph that was built before the loop")
def shared_graph(facts: Facts, found: Gathered) -> bool:
    kept, loop = found.graph.retention, found.graph.retention.loop
    for value in graph_of(facts, kept.term, loop):
        is_state = isinstance(value, Carried) and value.loop is loop and value not in kept.contents
        is_older = not loop.encloses(value.context) and not value.requires_grad and value not in kept.contents
        if is_state or is_older:
            return True
    forward = found.graph.forward
    assert forward is not None
    given = list(nearby(forward.values, open_inputs))
    if any(not loop.encloses(each.context) and _may_have_a_graph(facts, each) for each in given):
        return True
    carried = (each for each in given if isinstance(each, Carried) and each.loop is loop)
    is_fed_back = any(facts.autograd.sources.intersection(reach([each.back])) for each in carried if each.back)
    return is_fed_back or any(each.retains_graph for each in facts.trace.inside(loop, facts.trace.backwards))


def _may_have_a_graph(facts: Facts, value: Value) -> bool:
    callee = value.call.receiver if value.call is not None and value.op is Op.CALL else None
    return callee is not None and any(each.kind is Kind.MODULE for each in owners(callee))


@exempt.when("views-of-one-batch", "the loop goes over a field of the batch that the step has drawn, such as its views")
def views_of_one_batch(facts: Facts, found: Gathered) -> bool:
    loop = found.graph.retention.loop
    step = loop.context.loop
    if step is None or loop.iterable is None or not step.encloses(found.backward.context):
        return False
    return loop.iterable.op is Op.PART and varies_with(loop.iterable, step) and not is_over_loader(loop)


@exempt.when("cpu-only", "the program builds the model itself and never moves it, or names no GPU at all")
def cpu_only(facts: Facts, found: Gathered) -> bool:
    return found.graph.forward is not None and facts.host_only.runs([found.graph.forward])
