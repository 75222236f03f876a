"""Recurrent state, running statistics or a memory bank feeds the next step without `detach`.

## Why it matters

The graph of each step is chained to that of the step before, so none is ever freed. Usually the second `backward()`
raises. With `retain_graph=True`, or where the state is only a statistic, memory grows quietly and each step is slower
than the last.

It is a note, as in research code the chain often turns out to be short, reset out of view or free of activations.
`memlint run` shows whether it grows.

## Example

```python
def train(chunks):
    rnn, state = nn.GRU(64, 64), None
    for x, y in chunks:
        out, state = rnn(x, state)
        F.mse_loss(out, y).backward(retain_graph=True)
```

## Use instead

```python
def train(chunks):
    rnn, state = nn.GRU(64, 64), None
    for x, y in chunks:
        out, state = rnn(x, state)
        F.mse_loss(out, y).backward()
        state = state.detach()
```

## When it stays silent

The state is detached in the loop.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Severity,
    Verdicts,
    graph_exemptions,
    graph_report,
    rule,
)
from memlint.rulekit.terms import (
    Accumulation,
    KeptGraph,
    Link,
    Op,
    Repetition,
    Retention,
    Setting,
    birth,
    has_stride,
    identity,
    is_over_loader,
    nearby,
    plain,
    written_loops,
)

exempt = Exemptions(graph_exemptions.of_any_kept_graph, graph_exemptions.of_module_state)


@rule("MEM103", "carried-state", "note", exempt, comes_before=("MEM101", "MEM102"), asks_callers=True)
def check(facts: Facts) -> Verdicts:
    return graph_report.judge(facts, filter(_feeds_next_step, facts.kept_graphs), exempt, _diagnose)


def _feeds_next_step(graph: KeptGraph) -> bool:
    """Also a total that each step trains on."""
    is_in_list = graph.how is Accumulation.STORED and graph.retention.insert is not None
    return graph.setting is not Setting.HOOK and (
        graph.how is Accumulation.FED_BACK or (_is_trained(graph) and not is_in_list)
    )


def _is_trained(state: KeptGraph) -> bool:
    return state.setting is Setting.TRAINING and state.is_differentiated


def _diagnose(facts: Facts, state: KeptGraph) -> Diagnostic:
    return Diagnostic(
        graph_report.place_of(state),
        Severity.NOTE,
        f"{graph_report.holder_of(state)} carries its graph into the next step, so the graphs of all steps form "
        "one chain",
        "call `.detach()` on the new value before it is kept, or update it under `torch.no_grad()`",
        graph_report.labels_of(state),
        hangs_on=graph_report.doubt_of(facts, state),
    )


@exempt.when("starts-afresh", "some passes of the loop reset the state")
def starts_afresh(facts: Facts, state: KeptGraph) -> bool:
    return state.retention.is_reset


@exempt.when("state-of-one-item", "the loop goes over one item, such as a dialogue, and the state begins with it")
def state_of_one_item(facts: Facts, state: KeptGraph) -> bool:
    kept = state.retention
    outer, iterable = next(written_loops(kept.loop.context), None), kept.loop.iterable
    if outer is None or iterable is None or is_over_loader(kept.loop) or kept.how is not Accumulation.FED_BACK:
        return False
    sources = nearby([iterable], lambda each: each.inputs if each.op in (Op.ENUMERATE, Op.ZIP, Op.PART) else ())
    is_over_item = any(each.op is Op.ELEMENT and each.context.loop is outer for each in sources)
    return is_over_item and outer.encloses(birth(kept.contents[0]))


@exempt.when("unrolls-time", "the loop draws no batches, so it is taken to unroll time within one")
def unrolls_time(facts: Facts, state: KeptGraph) -> bool:
    loop = state.retention.loop
    is_counted = loop.iterable is None or (loop.iterable.op is Op.RANGE and not has_stride(loop))
    return state.setting is Setting.NO_BACKWARD and (is_counted or not facts.loops.feeds_model(loop))


@exempt.when("parameter", "the state is a parameter, which torch refuses to replace")
def parameter(facts: Facts, state: KeptGraph) -> bool:
    return state.setting is Setting.MODULE_STATE and plain(state.retention.contents[0]).op is Op.WEIGHTS


@exempt.when("would-raise", "a second backward pass through the chain would raise, so a `detach` must lie out of view")
def would_raise(facts: Facts, state: KeptGraph) -> bool:
    kept = state.retention
    if not _is_trained(state):
        return False
    passes = facts.escapes.backwards_through(kept.contents[0])
    is_retained = any(each.retains_graph for each in facts.trace.inside(kept.loop, facts.trace.backwards))
    is_plain_to_see = kept.loop.repetition is Repetition.WRITTEN and _goes_through_a_layer_of_torch(kept)
    return not (any(kept.loop.encloses(each.context) for each in passes) and (is_retained or is_plain_to_see))


def _goes_through_a_layer_of_torch(kept: Retention) -> bool:
    call = kept.joint.call if kept.joint is not None and kept.joint.link is Link.APPLIED else None
    return call is not None and call.receiver is not None and identity(call.receiver).made_by.startswith("torch.nn.")
