"""What stays alive with a graph that is kept."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

from memlint.analysis.context import Context, Loop, Site
from memlint.analysis.facts.retention import Retention, Way
from memlint.analysis.values import (
    Link,
    Value,
    nearby,
    upstream,
)
from memlint.knowledge import operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts

_SAVE_NOTHING = frozenset({"add", "sub", "neg", "choice", "carried", "merge", "operands", "tuple", "copy", "index"})


class Cost(Enum):
    """Why more than graph nodes stays alive."""

    NODES_ONLY = auto()
    NO_BACKWARD = auto()
    SIDE_BRANCH = auto()
    RETAINED = auto()
    INPUT_GRAD = auto()
    NOT_SCALAR = auto()


def cost_of(facts: Facts, kept: Retention, origin: Value) -> tuple[Cost, Site | None]:
    graph = list(graph_of(facts, kept.term, kept.loop))
    passes = [each for each in facts.fates.backwards_through(origin) if kept.loop.encloses(each.context)]
    passes = [each for each in passes if not _is_under_opposite_flag(each.context, kept.site.context)] or passes
    if not passes:
        is_out_of_view = facts.steps.trains(kept.loop) and facts.fates.may_be_differentiated(origin)
        return Cost.NODES_ONLY if is_out_of_view else Cost.NO_BACKWARD, None
    if retained := next((each for each in passes if each.retains_graph and each is passes[-1]), None):
        return Cost.RETAINED, retained.site
    for request in facts.trace.grad_requests:
        is_optional = not _flags(request.context).items() <= _flags(kept.site.context).items()
        if kept.loop.encloses(request.context) and request.value in graph and not is_optional:
            return Cost.INPUT_GRAD, request.site
    if kept.way is Way.STORED and not all(
        facts.sizes.is_loss_like(each, facts.graphs.has_graph) for each in _tensors_in(facts, kept.term)
    ):
        return Cost.NOT_SCALAR, passes[-1].site
    return Cost.SIDE_BRANCH if _has_side_branch(facts, kept) else Cost.NODES_ONLY, passes[-1].site


def saves_nothing(facts: Facts, kept: Retention) -> bool:
    """An optimized input plus an offset: its graph holds no more than the result does."""
    graph = list(graph_of(facts, kept.term, None))
    return kept.term not in facts.fates.differentiated and all(
        each.requires_grad or each.op in _SAVE_NOTHING or operations.EFFECTS.get(each.op) is Effect.CONVERT
        for each in graph
    )


def graph_of(facts: Facts, value: Value, loop: Loop | None) -> Iterator[Value]:
    parents = facts.graphs.parents
    return nearby([value], lambda each: parents(each) if loop is None or loop.encloses(each.context) else ())


def _flags(context: Context) -> dict[str, int]:
    """The arm that is taken of each `if flag:` around it."""
    tests = [(n.dotted_name(each.node.test), each.arm) for each in context.branches() if isinstance(each.node, n.If)]
    return {name: arm for name, arm in tests if name}


def _is_under_opposite_flag(one: Context, other: Context) -> bool:
    flags = _flags(one)
    return any(flags.get(name, arm) != arm for name, arm in _flags(other).items())


def _tensors_in(facts: Facts, value: Value) -> list[Value]:
    def contents(each: Value) -> list[Value]:
        return facts.graphs.parents(each) if each.kind is Kind.CONTAINER or each.op in ("rest", "merge") else []

    return [each for each in upstream([value], contents) if not contents(each)]


def _has_side_branch(facts: Facts, kept: Retention) -> bool:
    """Operations on whole tensors that no backward passed through, and that so keep what they saved."""
    differentiated = facts.fates.differentiated

    def untouched_parents(value: Value) -> list[Value]:
        return [] if value in differentiated or not kept.loop.encloses(value.context) else facts.graphs.parents(value)

    branch = [each for each in upstream([kept.term], untouched_parents) if each not in differentiated]
    return any(
        each.link is Link.APPLIED or operations.EFFECTS.get(each.op) in (Effect.REDUCE, Effect.LOSS, Effect.RANK)
        for each in branch
    ) and not all(facts.sizes.is_loss_like(each) for value in branch for each in facts.graphs.parents(value))
