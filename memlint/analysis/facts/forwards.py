"""Forward passes that record a graph which nothing differentiates."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from memlint.analysis.context import Grad, Loop, Repetition, Root, Site
from memlint.analysis.events import Call
from memlint.analysis.facts import extents
from memlint.analysis.facts.deciding_site import deciding_site
from memlint.analysis.facts.graph_uses import may_need_graph
from memlint.analysis.facts.steps import is_named_evaluation, repeating, training_flag, written_loops
from memlint.analysis.values import Instance, Link, Value, identity, literal, nearby
from memlint.knowledge import hints, operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


_MOST_FORWARDS_SEARCHED = 8


class Purpose(Enum):
    EVALUATION = auto()
    TRAINING_STEP = auto()
    """A teacher or a target, beside the forward that is trained."""
    ONE_OFF = auto()


@dataclass(eq=False)
class IdleForward:
    call: Call
    site: Site
    """The call, or the call of a helper that only wraps it."""
    purpose: Purpose
    loop: Loop | None
    """The outermost loop around the site, in its function, that does no training."""


def find(facts: Facts) -> list[IdleForward]:
    found: dict[tuple[object, ...], IdleForward] = {}
    outputs = _outputs(facts)
    for call in facts.steps.forwards:
        root = call.context.root
        if not root.counts or not is_grad_surely_on(call) or call not in outputs:
            continue
        if may_need_graph(facts, call, outputs[call]) or facts.is_unit_test(call.context):
            continue
        if (purpose := _weighed(facts, call, outputs[call], _purpose(facts, call, outputs[call]))) is not None:
            site = deciding_site(facts, call, outputs[call])
            if site in facts.sites_that_train:
                continue  # an unused head, in a helper whose other outputs are trained
            loops = [each for each in written_loops(site.context) if each.context.frame is site.context.frame]
            idle = [each for each in loops if not facts.steps.trains(each)]
            region = idle[-1].node if idle else loops[0].node if loops else site.context.frame.scope
            key = region, root
            if key not in found or (purpose is Purpose.EVALUATION is not found[key].purpose):
                found[key] = IdleForward(call, site, purpose, idle[-1] if idle else None)
    return sorted(found.values(), key=lambda each: each.purpose is not Purpose.EVALUATION)


def is_grad_surely_on(call: Call) -> bool:
    root = call.context.root
    if any(
        hints.suggests(key, hints.INFERENCE_FLAG) and literal(value) is True for key, value in call.keywords.items()
    ):
        return False
    is_kind_of_forward = _is_method_of_module(root) and root.frame is not None and root.frame.name.startswith("forward")
    is_up_to_others = root.has_unseen_base or is_kind_of_forward
    # A method that sets eval mode itself does not leave such things to its base class.
    return (
        call.context.grad is Grad.ON and not root.callers_unknown and (_sets_mode_itself(call) or not is_up_to_others)
    )


def _is_method_of_module(root: Root) -> bool:
    receiver = root.frame.receiver if root.frame else None
    return receiver is not None and receiver.kind is Kind.MODULE


def _outputs(facts: Facts) -> dict[Call, list[Value]]:
    """For each forward that records a graph, the values in it that start one."""
    found: dict[Call, list[Value]] = {}
    # Where a setting picks one of several backbones and some are frozen, it may well pick a frozen one.
    inner = [each for each in facts.trace.applications if each.context.forward and isinstance(each.receiver, Instance)]
    frozen = {(each.node, each.context.forward) for each in inner if each.result not in facts.graphs.sources}
    for value in facts.graphs.sources:
        call = value.context.forward or value.call
        if (value.node, value.context.forward) in frozen:
            continue
        if call is not None and value.link is Link.APPLIED and value.context.grad is Grad.ON:
            found.setdefault(call, []).append(value)
    return {call: values for call, values in found.items() if not all(map(_is_lookup, values))}


def _is_lookup(output: Value) -> bool:
    """An embedding saves only its indices."""
    callee = output.call.receiver if output.call else None
    node = output.node.callee if isinstance(output.node, n.Call) else None
    is_one_of_tables = isinstance(node, n.Subscript) and hints.suggests(n.last_name(node.base), hints.LOOKUP)
    return is_one_of_tables or (callee is not None and identity(callee).op == "torch.nn.Embedding")


def _purpose(facts: Facts, call: Call, outputs: list[Value]) -> Purpose | None:
    steps, context = facts.steps, call.context
    loops = list(repeating(context))
    idle_loops = [each for each in loops if each.repetition is Repetition.WRITTEN and not steps.trains(each)]
    is_in_step = bool(loops) and steps.trains(loops[0]) and steps.is_batch_loop(loops[0])
    is_named, is_over_data = is_named_evaluation(context), any(map(steps.feeds_model, idle_loops))
    is_in_eval_mode = call.eval_call is not None
    # A function called `predict` that each training step runs is no evaluation.
    is_named = is_named and not any(
        steps.trains(each) and context.is_always_run_by(each) and steps.is_batch_loop(each) for each in loops
    )
    if not (is_in_eval_mode or facts.graphs.roles.is_sure(call) or _handles_tensors(facts, call)):
        return None  # only a name says that it is a model, and a wrapper that turns grad off could bear that name too
    if returns_graph_to_caller(facts, call):
        return None
    if any(map(facts.fates.leaves_view, outputs)):
        is_evaluation = not is_in_step and is_in_eval_mode + is_named + is_over_data >= 2
        return Purpose.EVALUATION if is_evaluation and not is_left_to_caller(call) else None
    is_wrapper = call.followed is not None and call.followed.name.name == "__call__"
    if is_wrapper and not any(each.call and facts.graphs.roles.is_sure(each.call) for each in outputs):
        return None
    if not call.followed and any(isinstance(literal(each), str) for each in call.values) and _is_discarded(call):
        return None  # a mode picks what the forward does, and this one is called for its side effect
    is_scoring = is_over_data and facts.graphs.is_scored(call)
    if not (facts.graphs.roles.is_sure(call) or is_in_eval_mode or is_named or is_scoring):
        return None
    is_repeated = any(each.context.frame is context.frame for each in idle_loops)
    if not is_repeated and not is_in_step and call.values and all(map(_is_made_up, call.values)):
        return Purpose.ONE_OFF
    may_repeat = bool(loops) and (context.root.function is None or context.root.function.name.name != "main")
    if is_over_data or (not is_in_step and (is_named or (is_in_eval_mode and (idle_loops or may_repeat)))):
        return Purpose.EVALUATION
    return Purpose.TRAINING_STEP if is_in_step else Purpose.ONE_OFF


def _weighed(facts: Facts, call: Call, outputs: list[Value], purpose: Purpose | None) -> Purpose | None:
    """Less is said where the graph adds little or nothing to the peak."""
    if purpose is Purpose.TRAINING_STEP and call.eval_call is None and _was_just_trained(facts, call):
        return None
    if purpose is Purpose.EVALUATION and call.followed and len(outputs) == 1 and call.result is outputs[0]:
        layer = outputs[0].call.receiver if outputs[0].call else None
        if layer is not None and identity(layer).op == "torch.nn.Linear":
            return Purpose.ONE_OFF  # a linear probe saves only its input
    return purpose


def _was_just_trained(facts: Facts, call: Call) -> bool:
    """A backward pass of this step has freed a graph of the same model, which leaves room for this one."""
    step = next(repeating(call.context))
    first = bisect_right(facts.steps.forwards, call.time, key=lambda each: each.time)
    earlier = [each for each in facts.steps.forwards[max(0, first - _MOST_FORWARDS_SEARCHED) : first] if each.result]
    same = [each.result for each in earlier if each.receiver is call.receiver and step.encloses(each.context)]
    return any(done.time < call.time for each in same if each for done in facts.fates.backwards_through(each))


def _is_discarded(call: Call) -> bool:
    statement = call.site.module.statement_at(call.node)
    return isinstance(statement, n.Evaluate) and call.node in statement.values


def _handles_tensors(facts: Facts, call: Call) -> bool:
    made = [call.result, *facts.graphs.users.get(call.result, ())] if call.result else []
    around = [
        *nearby(call.values, extents.same_rows),
        *(user for each in made for user in facts.graphs.users.get(each, ())),
    ]
    return (
        any(each.kind is Kind.TENSOR or each.op in operations.EFFECTS for each in around)
        or call.result in facts.graphs.used_as_scores
    )


def _is_made_up(value: Value) -> bool:
    """Zeros or noise, as for a warm-up or a check of shapes."""
    found = extents.sources(value)
    return bool(found) and all(operations.EFFECTS.get(each.op) is Effect.CREATE for each in found)


def is_left_to_caller(call: Call) -> bool:
    """A model's own `predict` that returns tensors leaves the grad mode to its caller, as `forward` does."""
    root = call.context.root
    serves_both = root.function is not None and training_flag(root.function) is not None
    return _is_method_of_module(root) and (serves_both or not _sets_mode_itself(call))


def returns_graph_to_caller(facts: Facts, call: Call) -> bool:
    """Such a method returns some graph, so the grad mode is its caller's for all that it computes."""
    frame = call.context.root.frame
    return frame is not None and frame.result in facts.graphs.attached and is_left_to_caller(call)


def _sets_mode_itself(call: Call) -> bool:
    return call.eval_call is not None and call.eval_call.context.root is call.context.root
