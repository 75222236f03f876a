"""Whether a tensor was marked `volatile` in order to turn grad off for a forward pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memlint.analysis.events import Call
from memlint.analysis.facts.fates import reach
from memlint.analysis.facts.roles import is_frozen
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.values import Value, nearby
from memlint.knowledge import hints
from memlint.knowledge.libraries import Kind
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


def is_relied_on(facts: Facts, variable: Call) -> bool:
    """Not on a constant of a constructor, where no model runs, or on what training takes with grad on."""
    root = variable.context.root
    if variable.context.frame.name == "__init__":
        return False
    later = [each for each in facts.trace.backwards if each.time > variable.time and each.context.root is root]
    graph = reach(later[0].objectives) if later else set()
    trained = [each for each in facts.steps.forwards if each.result in graph]
    takers = [each for each in facts.trace.applications if _comes_from(each.values, variable)]
    takers = [each for each in takers if not _is_weightless(facts, each)]
    models = [each for each in takers if facts.graphs.roles.of(each) is not Kind.LOSS]
    if trained and all(_comes_from(each.values, variable) for each in trained):
        return False
    step = next(written_loops(variable.context), None)
    while step is not None and isinstance(step.node, n.Comprehension):
        step = next(written_loops(step.context), None)
    is_in_step = bool(later) and step is not None and next(written_loops(later[0].context), None) is step
    if is_in_step and not any(each in facts.steps.forwards for each in takers):
        return False
    if models or not takers:
        return bool(models) or _may_reach_a_model(facts, variable)
    # Only losses take it: these are labels, which count beside a forward that is not trained.
    others = [each for each in facts.trace.applications if each.context.root is root and each not in takers]
    return bool(others) and not any(each.result in graph for each in takers)


def _is_weightless(facts: Facts, call: Call) -> bool:
    assert call.receiver is not None
    role, outermost = facts.graphs.roles.of(call), call.context.forward or call
    is_unresolved_function = role is Kind.UNKNOWN and call.receiver.op == "unknown" and call.context.frame.caller
    return role is Kind.LAYER or bool(is_unresolved_function) or is_frozen(outermost.receiver or call.receiver)


def _may_reach_a_model(facts: Facts, variable: Call) -> bool:
    """It goes out of view, other than to a plain function of the project that has no model to run."""
    fates = facts.fates
    given = [each for calls in facts.trace.calls.values() for each in calls if each.skipped is not None]
    return (
        any(_comes_from([each.value], variable) for each in facts.trace.returns if each.context.root.counts)
        or variable.result in fates.stored
        or any(_may_run_a_model(each) and _comes_from(each.values, variable) for each in given)
    )


def _may_run_a_model(call: Call) -> bool:
    assert call.skipped is not None
    words = call.skipped.scope.names | call.skipped.scope.attributes
    return call.skipped.owner is not None or any(hints.suggests(each, hints.MODEL) for each in words)


def _comes_from(values: list[Value], variable: Call) -> bool:
    sources = nearby(values, lambda each: each.inputs)
    return any(each.node is variable.node and each.context.frame is variable.context.frame for each in sources)
