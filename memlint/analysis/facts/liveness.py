"""What stays alive with a graph that is kept."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

from memlint.analysis.context import Condition, Context, Loop, Site
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.escapes import reach
from memlint.analysis.facts.retention import Accumulation, Retention
from memlint.analysis.ops import Op
from memlint.analysis.path_conditions import are_same_test, contradict
from memlint.analysis.values import (
    Link,
    Value,
    nearby,
    upstream,
)
from memlint.models.operations import Effect
from memlint.models.schema import Kind

_SAVE_NOTHING = frozenset(
    {"add", "sub", "neg", Op.CHOICE, Op.CARRIED, Op.MERGE, Op.OPERANDS, Op.TUPLE, Op.COPY, Op.INDEX}
)


class Cost(Enum):
    """Why more than graph nodes stays alive."""

    NODES_ONLY = auto()
    NO_BACKWARD = auto()
    SIDE_BRANCH = auto()
    RETAINED = auto()
    INPUT_GRAD = auto()
    NOT_SCALAR = auto()


def cost_of(flow: Dataflow, kept: Retention, origin: Value) -> tuple[Cost, Site | None]:
    graph = list(graph_of(flow, kept.term, kept.loop))
    passes = [each for each in flow.escapes.backwards_through(origin) if kept.loop.encloses(each.context)]
    passes = [each for each in passes if not _is_under_opposite_flag(each.context, kept.site.context)] or passes
    if not passes:
        is_out_of_view = flow.loops.trains(kept.loop) and flow.escapes.may_be_differentiated(origin)
        return Cost.NODES_ONLY if is_out_of_view else Cost.NO_BACKWARD, None
    if passes[-1].retains_graph and not _is_freed_later(flow, kept, origin, passes[-1].time):
        return Cost.RETAINED, passes[-1].site
    for request in flow.trace.inside(kept.loop, flow.trace.grad_requests):
        if request.value in graph and _is_taken_with(request.context, kept.site.context):
            return Cost.INPUT_GRAD, request.site
    is_copied = kept.insert is not None and kept.insert.holder.kind is Kind.TENSOR  # into room that is there already
    tensors = _tensors_in(flow, kept.term) if kept.how is Accumulation.STORED and not is_copied else []
    outputs = [each for each in tensors if not flow.sizes.is_loss_like(each, flow.autograd.has_graph)]
    if outputs:
        is_costly = any(flow.sizes.is_large(each) or not flow.devices.is_copied_to_host(each) for each in outputs)
        return Cost.NOT_SCALAR if is_costly else Cost.NODES_ONLY, passes[-1].site
    return Cost.SIDE_BRANCH if _has_side_branch(flow, kept) else Cost.NODES_ONLY, passes[-1].site


def _is_freed_later(flow: Dataflow, kept: Retention, origin: Value, time: int) -> bool:
    """As the graph of a gradient penalty is, by the step's own backward pass."""
    last = flow.trace.inside(kept.loop, flow.trace.backwards)[-1]
    if _is_under_opposite_flag(last.context, kept.site.context):
        return False
    return last.time > time and not last.retains_graph and not reach(last.objectives).isdisjoint((origin, kept.term))


def saves_nothing(flow: Dataflow, kept: Retention) -> bool:
    """An optimized input plus an offset: its graph holds no more than the result does."""
    graph = list(graph_of(flow, kept.term, None))
    return kept.term not in flow.escapes.differentiated and all(
        each.requires_grad or each.op in _SAVE_NOTHING or each.effect is Effect.CONVERT for each in graph
    )


def graph_of(flow: Dataflow, value: Value, loop: Loop | None) -> Iterator[Value]:
    parents = flow.autograd.parents
    return nearby([value], lambda each: parents(each) if loop is None or loop.encloses(each.context) else ())


def _flags(context: Context) -> list[Condition]:
    """Of each `if flag:` around it."""
    return [each.condition for each in context.branches() if each.condition and each.condition.test.op is not Op.MASK]


def _is_under_opposite_flag(one: Context, other: Context) -> bool:
    return any(contradict(ours, theirs) for ours in _flags(one) for theirs in _flags(other))


def _is_taken_with(one: Context, other: Context) -> bool:
    """True if each flag that `one` stands under is also one of `other`'s."""
    theirs = _flags(other)
    return all(
        any(ours.holds == each.holds and are_same_test(ours.test, each.test) for each in theirs) for ours in _flags(one)
    )


def _tensors_in(flow: Dataflow, value: Value) -> list[Value]:
    def contents(each: Value) -> list[Value]:
        return flow.autograd.parents(each) if each.kind is Kind.CONTAINER or each.op in (Op.REST, Op.MERGE) else []

    return [each for each in upstream([value], contents) if not contents(each)]


def _has_side_branch(flow: Dataflow, kept: Retention) -> bool:
    """Operations on whole tensors that no backward passed through, and that so keep what they saved."""
    differentiated = flow.escapes.differentiated

    def untouched_parents(value: Value) -> list[Value]:
        return [] if value in differentiated or not kept.loop.encloses(value.context) else flow.autograd.parents(value)

    branch = [each for each in upstream([kept.term], untouched_parents) if each not in differentiated]
    operations = (each for each in branch if each.link not in (Link.SAME, Link.PART) and each.op not in _SAVE_NOTHING)
    if all(each.op in ("sum", "mean", "clone") or _scales(flow, each) for each in operations):
        return False
    return any(
        each.link is Link.APPLIED or each.effect in (Effect.REDUCE, Effect.LOSS, Effect.RANK) for each in branch
    ) and not all(flow.sizes.is_loss_like(each) for value in branch for each in flow.autograd.parents(value))


def _scales(flow: Dataflow, value: Value) -> bool:
    """Times or over a factor without a graph, which is then all that is saved."""
    attached = flow.autograd.parents(value)
    if len(attached) != 1 or not (value.op == "mul" or (value.op == "div" and attached[0] is value.inputs[0])):
        return False
    factors = (each for each in value.inputs if each is not attached[0])
    return flow.sizes.is_scalar(attached[0]) or all(each.kind is Kind.PLAIN for each in factors)
