"""Backward passes that retain a graph which nothing goes through again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memlint.analysis.context import Loop, Repetition
from memlint.analysis.events import Backward
from memlint.analysis.facts.fates import reach
from memlint.analysis.facts.steps import is_over_loader, repeating
from memlint.analysis.values import Carried, Link, Value, literal
from memlint.knowledge.libraries import Kind

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


def last_retaining(facts: Facts) -> list[Backward]:
    """A call that needs the flag for one caller is left out for all."""
    retaining = [each for each in facts.trace.backwards if each.context.root.counts and _only_retains(each)]
    needed = {each.node for each in retaining if _may_be_needed(facts, each)}
    return [each for each in retaining if each.node not in needed]


def _only_retains(backward: Backward) -> bool:
    keywords = backward.call.keywords if backward.call is not None and backward.fills_grad else {}
    return literal(keywords.get("retain_graph")) is True and "create_graph" not in keywords


def _may_be_needed(facts: Facts, backward: Backward) -> bool:
    graph = reach(backward.objectives)
    nodes = {each for each in graph if _may_be_node(facts, each)}
    loop = next(repeating(backward.context), None)
    if not any(each.link is Link.APPLIED or each.requires_grad for each in graph):
        return True  # the graph was built out of view
    if loop is not None and any(_is_older(facts, each, loop) for each in graph):
        return True
    objectives = set(backward.objectives)
    is_single_call = loop is None or loop.repetition is Repetition.ROOT
    if any(each in facts.fates.maybe_differentiated for each in nodes):
        return True
    if not facts.steps.updates_after(backward) and any(map(facts.fates.leaves_view, nodes)):
        return True
    if _is_chosen_by_a_test(facts, backward) or (loop is not None and _goes_over_parts(facts, loop)):
        return True
    if any(each in facts.fates.stored for each in nodes - objectives) and is_single_call:
        return True
    others = [
        each for each in facts.trace.backwards if each is not backward and not each.context.excludes(backward.context)
    ]
    later = [each for each in others if each.time > backward.time and each.context.root is backward.context.root]
    if later and any(each.call is not None and not each.call.values for each in nodes if each.link is Link.APPLIED):
        return True  # a call without arguments reads a graph that some object holds, and that a later loss may share
    return any(
        not nodes.isdisjoint(theirs := reach(each.objectives))
        or not any(_may_be_node(facts, value) for value in theirs)
        for each in later
    )


def _is_chosen_by_a_test(facts: Facts, backward: Backward) -> bool:
    """The other arm of its `if` does without the flag, so the author knows when the graph is needed again."""
    branch = backward.context.branch
    others = [each for each in facts.trace.backwards if not each.retains_graph and each.context.branch]
    return branch is not None and any(each.context.branch == branch._replace(arm=1 - branch.arm) for each in others)


def _goes_over_parts(facts: Facts, loop: Loop) -> bool:
    """It neither steps nor draws batches: the losses of its agents or tasks may share a graph."""
    steps = any(loop.encloses(each.context) for each in facts.trace.calls.get("step", ()))
    is_over_data = is_over_loader(loop) or facts.steps.feeds_model(loop)
    return loop.repetition is Repetition.WRITTEN and not steps and not is_over_data


def _may_be_node(facts: Facts, value: Value) -> bool:
    is_call = value.link is Link.APPLIED or (value.link is Link.OPAQUE and value.op == "call")
    return is_call or (value.link is Link.COMPUTED and facts.graphs.has_graph(value))


def _is_older(facts: Facts, value: Value, loop: Loop) -> bool:
    """It may bring a graph from before this pass of the loop."""
    if isinstance(value, Carried):
        return (
            value.loop.encloses(loop.context._replace(loop=loop))
            and len(value.inputs) > 1
            and _may_hold_graph(facts, value)
        )
    if loop.encloses(value.context) or value.kind not in (Kind.TENSOR, Kind.UNKNOWN, Kind.CONTAINER):
        return False
    if value.link is Link.APPLIED:
        return facts.graphs.has_graph(value) or (
            value.call is not None and bool(value.call.values) and loop.iterable not in (None, value)
        )
    return value.link is Link.COMPUTED and (
        facts.graphs.has_graph(value) or any(each.key == "weight" for each in value.inputs)
    )


def _may_hold_graph(facts: Facts, value: Value) -> bool:
    return any(_may_be_node(facts, each) for each in reach([value]))
