"""Signs that the graph of a forward pass has a use, also where no `backward()` is seen to reach it."""

from __future__ import annotations

from bisect import bisect_right
from typing import TYPE_CHECKING

from memlint.analysis.events import Call
from memlint.analysis.facts.fates import open_inputs
from memlint.analysis.facts.roles import possible_forwards
from memlint.analysis.facts.steps import callee_text, repeating
from memlint.analysis.values import Link, Value, identities, nearby, owners
from memlint.knowledge import libraries
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


_MOST_BACKWARDS_SEARCHED = 4


def _is_grad_asked_for(call: Call) -> bool:
    """Under `torch.enable_grad()`, the author has a use for the graph."""
    for site in call.site.call_path():
        for statement in site.module.tree.statements_around(site.node.start):
            managers = [each for each, _ in statement.items] if isinstance(statement, n.With) else []
            decorators = statement.decorators if isinstance(statement, n.Function) else []
            if any(n.last_name(each) == "enable_grad" for each in (*managers, *decorators)):
                return True
    return False


def _differentiates_itself(call: Call) -> bool:
    """Forces, Jacobians, penalties and saliency: the model's own `forward` takes or watches a gradient."""
    methods = possible_forwards(call)
    called = {n.last_name(each) for method in methods for each in method.scope.calls}
    is_guarded = any(method.scope.mentions(word) for method in methods for word in ("requires_grad", "training"))
    return not called.isdisjoint(libraries.DERIVATIVES | (set() if is_guarded else libraries.RAISE_WITHOUT_GRAPH))


def _is_switched_by_author(facts: Facts, call: Call, outputs: list[Value]) -> bool:
    """The other arm of an `if` makes the same call without grad, and the flag that picks the arm is not known."""

    def has_twin(made: Call | None) -> bool:
        twins = facts.steps.without_grad.get((made.context.frame, callee_text(made)), ()) if made else ()
        return made is not None and any(each.context.excludes(made.context) for each in twins)

    return has_twin(call) or all(has_twin(each.call) for each in outputs)


def may_need_graph(facts: Facts, call: Call, outputs: list[Value]) -> bool:
    assert call.receiver is not None
    if any(map(facts.fates.may_be_differentiated, outputs)) or _is_grad_asked_for(call) or _differentiates_itself(call):
        return True
    if _is_switched_by_author(facts, call, outputs):
        return True
    requested = {each.value for each in facts.trace.grad_requests}
    if requested and any(each in requested for each in nearby(call.values, open_inputs)):
        return True
    if call.result is not None and call.result in facts.fates.differentiated:
        return True
    # A hook or an attribute of the model can carry activations to a loss, past the result.
    step = next(repeating(call.context), None)
    first = bisect_right(facts.trace.backwards, call.time, key=lambda each: each.time)
    later = facts.trace.backwards[first : first + _MOST_BACKWARDS_SEARCHED]
    later = [each for each in later if each.context.root is call.context.root]
    if later and not facts.fates.recorded.isdisjoint(outputs):
        return True
    later = [each for each in later if step is None or next(repeating(each.context), None) is step]
    models = set(identities(call.receiver))
    for backward in later:
        graph = list(nearby(backward.objectives, open_inputs))
        is_explained = any(each.link is Link.APPLIED or each.requires_grad for each in graph)
        if not is_explained or any(_is_read_from(each, models) for each in graph):
            return True
    return False


def _is_read_from(value: Value, models: set[Value]) -> bool:
    if value.op == "hooked":
        return True
    is_argumentless = (
        value.link is Link.APPLIED and value.call is not None and bool(value.call.method) and not value.call.values
    )
    return is_argumentless or (
        value.op == "part" and not value.requires_grad and any(each in models for each in list(owners(value))[1:])
    )
