"""Retentions that keep an autograd graph alive from step to step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from memlint.analysis.context import Frame, Grad, Loop, Repetition, Site
from memlint.analysis.facts import bounds, retention
from memlint.analysis.facts.costs import Cost, cost_of, graph_of, saves_nothing
from memlint.analysis.facts.fates import reach
from memlint.analysis.facts.forwards import is_grad_surely_on, is_left_to_caller, returns_graph_to_caller
from memlint.analysis.facts.graphs import forward_site
from memlint.analysis.facts.retention import Retention, Way
from memlint.analysis.facts.steps import (
    has_few_passes,
    is_called_each_step,
    is_named_evaluation,
    varies_with,
)
from memlint.analysis.values import (
    Container,
    Instance,
    Link,
    Value,
    birth,
    identity,
    options,
    plain,
)
from memlint.knowledge.libraries import Kind
from memlint.source import nodes as n
from memlint.source.comments import without_comments

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


@dataclass(eq=False)
class Growth:
    kept: Retention
    way: Way
    site: Site
    """Where the tensor is handed over: `kept.site`, or a call that leads there."""
    origin: Value
    cost: Cost
    cause: Site | None
    """The `backward` or the input that `cost` speaks of."""
    is_in_hook: bool = False
    may_be_short: bool = False

    @property
    def origin_site(self) -> Site:
        return forward_site(self.origin)


def find(facts: Facts) -> list[Growth]:
    graphs = facts.graphs
    candidates = [
        *retention.through_variables(facts.trace, graphs.parents, graphs.has_graph),
        *retention.through_containers(facts.trace, graphs.has_graph),
    ]
    found: dict[tuple[object, ...], Growth] = {}
    for kept in candidates:
        if kept.term.kind is Kind.ARRAY or (kept.insert is not None and kept.insert.holder.is_detached_in_place):
            continue
        origin = graphs.recorded_in(kept.term, kept.loop)
        if origin is None or (way := _way_it_leaks(facts, kept, origin)) is None:
            continue
        growth = Growth(kept, way, _handing_site(kept, origin), origin, *cost_of(facts, kept, origin))
        growth.is_in_hook = origin.op == "hooked" or any(
            each.op == "hooked" for each in graph_of(facts, kept.term, kept.loop)
        )
        growth.may_be_short = bounds.may_be_short(facts, kept, way)
        key = growth.site.node, kept.site.node, growth.site.context.root
        if key not in found or _rank(growth) < _rank(found[key]):
            found[key] = growth
    return sorted(found.values(), key=_rank)


def _rank(growth: Growth) -> tuple[bool, bool]:
    """The surest and most costly comes first."""
    return growth.may_be_short, growth.cost is Cost.NODES_ONLY


def _way_it_leaks(facts: Facts, kept: Retention, origin: Value) -> Way | None:
    loop, fates = kept.loop, facts.fates
    is_used = any(map(fates.may_be_differentiated, kept.contents))
    if _is_hook(facts, loop):
        return kept.way if _hook_leaks(facts, kept, is_used) else None
    if _is_state_of_module(kept):
        return _state_leaks(facts, kept)
    if loop.context.forward is not None:
        return None
    if _is_replay_buffer(facts, kept):
        return Way.STORED
    if saves_nothing(facts, kept) or (kept.way is Way.FED_BACK and bounds.starts_afresh_for_each_item(kept)):
        return None
    if facts.steps.trains(loop) and _is_backpropagated_each_pass(facts, loop, origin):
        return _leaks_in_training(facts, kept, origin, is_used)
    if is_used or fates.may_be_differentiated(origin):
        return None
    return kept.way if _leaks_without_backward(facts, kept, origin) else None


def _is_backpropagated_each_pass(facts: Facts, loop: Loop, origin: Value) -> bool:
    if loop.repetition is Repetition.ROOT and not is_called_each_step(loop):
        return facts.steps.is_batch_loop(loop)
    return origin.context.root is loop.context.root


def _leaks_in_training(facts: Facts, kept: Retention, origin: Value, is_used: bool) -> Way | None:
    if facts.steps.is_part_of_one_batch(kept.loop) or facts.steps.trains_one_model_each_pass(kept.loop):
        return None
    if facts.is_unit_test(kept.site.context) or (kept.way is Way.FED_BACK and has_few_passes(kept.loop)):
        return None
    if kept.is_reset and _may_be_trained_for_another_caller(facts, kept, kept.loop.context.frame):
        return None
    if not is_used:
        if kept.way is Way.FED_BACK and kept.is_reset:
            return None
        return None if _is_shortened(facts, kept) or _may_be_used_elsewhere(facts, kept) else kept.way
    if kept.is_reset or (kept.way is Way.STORED and kept.insert is not None):
        return None
    # A graph that is fed back makes the second backward raise, unless it is retained. So else we missed a `detach`.
    is_retained = any(each.retains_graph and kept.loop.encloses(each.context) for each in facts.trace.backwards)
    feeds_next_step = any(each in facts.fates.differentiated for each in kept.contents[:1])
    is_plain_to_see = kept.loop.repetition is Repetition.WRITTEN and _is_surely_recurrent(kept)
    if feeds_next_step and _is_always_trained(facts, kept) and (is_retained or is_plain_to_see):
        return Way.FED_BACK
    return None


def _may_be_trained_for_another_caller(facts: Facts, kept: Retention, frame: Frame) -> bool:
    """Another caller of the same code, or a branch of `frame` that was not taken, may differentiate what it keeps."""
    is_seen = not facts.fates.differentiated_nodes.isdisjoint({kept.site.node, kept.joint.node if kept.joint else None})
    return is_seen or frame.scope in facts.scopes_with_unreached_backward


def _is_always_trained(facts: Facts, kept: Retention) -> bool:
    return any(kept.loop.encloses(each.context) for each in facts.fates.backwards_through(kept.contents[0]))


def _is_surely_recurrent(kept: Retention) -> bool:
    call = kept.joint.call if kept.joint is not None and kept.joint.link is Link.APPLIED else None
    return call is not None and call.receiver is not None and identity(call.receiver).op.startswith("torch.nn.")


def _is_shortened(facts: Facts, kept: Retention) -> bool:
    """A window of recent values."""
    pops = [call for name in ("pop", "popleft") for call in facts.trace.calls.get(name, ())]
    return kept.is_reset and any(call.receiver and kept.contents[0] in options(call.receiver) for call in pops)


def _may_be_used_elsewhere(facts: Facts, kept: Retention) -> bool:
    """A graph that no backward in view touches, kept on an object, may be there for another method to train on."""
    is_own_step = kept.loop.repetition is Repetition.WRITTEN or is_called_each_step(kept.loop)
    touched = any(each in facts.fates.differentiated for each in graph_of(facts, kept.term, kept.loop))
    return not touched and (not is_own_step or any(map(facts.fates.leaves_view, kept.contents)))


def _leaks_without_backward(facts: Facts, kept: Retention, origin: Value) -> bool:
    loop, context = kept.loop, origin.context
    forward = context.forward or origin.call
    if forward is None or forward.receiver is None or not is_grad_surely_on(forward) or _is_shortened(facts, kept):
        return False
    if any(
        each.requires_grad and each.op != "weights" and each.op != "part" for each in graph_of(facts, kept.term, None)
    ):
        return False  # someone wants a gradient for an input
    if loop.repetition is not Repetition.WRITTEN or not facts.steps.runs_model(loop) or has_few_passes(loop):
        return False
    if varies_with(forward.receiver, loop) or loop.encloses(birth(forward.receiver)) or facts.is_unit_test(context):
        return False
    if (facts.fates.leaves_view(origin) and is_left_to_caller(forward)) or returns_graph_to_caller(facts, forward):
        return False
    if bounds.collects_one_result(facts, kept) or bounds.is_held_by_recurrence(facts, kept):
        return False
    if bounds.stays_within_one_batch(kept):
        return False
    signs = [forward.eval_call is not None, is_named_evaluation(context), facts.steps.feeds_model(loop)]
    if kept.insert is not None and not signs[2] and not reach(forward.values).isdisjoint(kept.contents):
        return False  # the states of one decoding, which later passes read
    if kept.way is Way.FED_BACK:  # a loop that counts is taken to unroll time, inside one batch
        is_counted = loop.iterable is None or loop.iterable.op == "range"
        return sum(signs) >= 2 and signs[2] and not is_counted and not kept.is_reset
    if facts.fates.leaves_view(origin):
        return sum(signs) >= 2
    return any(signs)


def _is_replay_buffer(facts: Facts, kept: Retention) -> bool:
    """Sampled at random, so no backward pass can be meant to go through what it holds."""
    holder = kept.insert.holder if kept.insert else None
    if not isinstance(holder, Container) or kept.is_reset or kept.loop.repetition is Repetition.ROOT:
        return False
    draws = [call for name in ("sample", "choice", "choices") for call in facts.trace.calls.get(name, ())]
    return any(
        call.name.startswith("random.") and holder in options(call.arguments[0]) for call in draws if call.arguments
    )


def _is_hook(facts: Facts, loop: Loop) -> bool:
    return loop.repetition is Repetition.CALLBACK and not facts.steps.trains(loop)


def _hook_leaks(facts: Facts, kept: Retention, is_used: bool) -> bool:
    modes = {each.context.grad for each in facts.steps.forwards}
    if is_used or kept.way is Way.FED_BACK or (modes and Grad.ON not in modes):
        return False
    if _runs_model_once(facts):
        return False
    if facts.devices.is_copied_to_host(kept.term):
        return True  # it is not kept for a loss
    is_removed = ".remove(" in without_comments(kept.loop.context.frame.module.document.text)
    return not is_removed and not is_ever_reset(facts, kept)


def _runs_model_once(facts: Facts) -> bool:
    """A script or notebook whose forwards all stand outside loops and functions."""
    calls = facts.steps.forwards
    return bool(calls) and all(each.context.frame.function is None and each.context.loop is None for each in calls)


def _is_state_of_module(kept: Retention) -> bool:
    """A forward keeps it on its module, from call to call."""
    context = kept.site.context
    is_across_calls = kept.loop.context.forward is None
    owners = [cell.holder for cell in kept.cells]
    return context.forward is not None and is_across_calls and any(isinstance(each, Instance) for each in owners)


def _state_leaks(facts: Facts, kept: Retention) -> Way | None:
    is_step = is_called_each_step(kept.loop) or facts.steps.trains(kept.loop)
    is_parameter = plain(kept.contents[0]).op == "weights"  # torch refuses to replace or change one
    if not is_step or is_parameter or kept.is_reset or is_ever_reset(facts, kept):
        return None
    if facts.is_unit_test(kept.site.context):
        return None
    tests = [
        kept.site.module.text(each.node.test)
        for each in kept.site.context.branches()
        if isinstance(each.node, n.If) and each.node.contains(kept.site.node)
    ]
    if kept.way is Way.STORED and not all("training" in each for each in tests):
        return None  # it may well happen once, or only while debugging
    is_list = kept.way is Way.STORED and kept.insert is not None and kept.insert.holder.kind is Kind.CONTAINER
    return Way.STORED if is_list else Way.FED_BACK


def is_ever_reset(facts: Facts, kept: Retention) -> bool:
    """Anything in the project, apart from a constructor, empties, replaces or detaches the holder."""
    if any(each in options(removal.value) for removal in facts.trace.removals for each in kept.contents):
        return True
    for cell in kept.cells:
        if isinstance(cell.holder, Frame):
            if len({write.node for write in cell.writes}) > 1 or cell.key in cell.holder.module.shared_variables:
                return True
        elif isinstance(cell.key, str) and facts.written.resets_attribute(cell.key, kept.site):
            return True
    return not kept.cells


def _handing_site(kept: Retention, origin: Value) -> Site:
    """Climb out of helpers that were handed the tensor, as far as the loop."""
    site = kept.site
    for outer in list(kept.site.call_path())[1:]:
        frame = site.context.frame
        is_entry = site.context.forward is not outer.context.forward or kept.loop.repetition is Repetition.CALLBACK
        if is_entry or origin.context.is_under(frame) or not kept.loop.encloses(outer.context):
            break
        site = outer
    return site
