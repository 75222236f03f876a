"""Forward passes that record a graph which nothing differentiates."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from memlint.analysis.context import Frame, Grad, Loop, Repetition, Root, Site
from memlint.analysis.events import Call
from memlint.analysis.facts import extents
from memlint.analysis.facts.fates import open_inputs
from memlint.analysis.facts.steps import callee_text, is_named_evaluation, repeating, training_flag, written_loops
from memlint.analysis.values import Instance, Link, Value, identities, identity, literal, nearby, owners
from memlint.knowledge import hints, libraries, operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


_MOST_BACKWARDS_SEARCHED = 4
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
        if _may_need_graph(facts, call, outputs[call]) or facts.is_unit_test(call.context):
            continue
        if (purpose := _weighed(facts, call, outputs[call], _purpose(facts, call, outputs[call]))) is not None:
            site = _deciding_site(facts, call, outputs[call])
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
    assert call.receiver is not None
    classes = [each.of for each in identities(call.receiver) if isinstance(each, Instance)]
    methods = [found[1] for each in classes if (found := each.find("forward")) and isinstance(found[1], n.Function)]
    called = {n.last_name(each) for method in methods for each in method.scope.calls}
    is_guarded = any(method.scope.mentions(word) for method in methods for word in ("requires_grad", "training"))
    return not called.isdisjoint(libraries.DERIVATIVES | (set() if is_guarded else libraries.RAISE_WITHOUT_GRAPH))


def _is_switched_by_author(facts: Facts, call: Call, outputs: list[Value]) -> bool:
    """The other arm of an `if` makes the same call without grad, and the flag that picks the arm is not known."""

    def has_twin(made: Call | None) -> bool:
        twins = facts.steps.without_grad.get((made.context.frame, callee_text(made)), ()) if made else ()
        return made is not None and any(each.context.excludes(made.context) for each in twins)

    return has_twin(call) or all(has_twin(each.call) for each in outputs)


def _may_need_graph(facts: Facts, call: Call, outputs: list[Value]) -> bool:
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
    if purpose is Purpose.TRAINING_STEP and _was_just_trained(facts, call):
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


def _deciding_site(facts: Facts, call: Call, outputs: list[Value]) -> Site:
    """Climb out of helpers that pass the output on, to the function that knows that it is not training."""
    site = call.site
    for outer in list(site.call_path())[1:]:
        frame = site.context.frame
        has_loop = any(
            each.context.frame is frame and facts.steps.feeds_model(each) for each in written_loops(site.context)
        )
        sets_mode = call.eval_call is not None and call.eval_call.context.frame is frame
        if frame.result is None:
            break
        passes_it_on = any(each in outputs for each in nearby([frame.result], open_inputs))
        serves_both = passes_it_on and frame.function is not None and training_flag(frame.function) is not None
        if sets_mode and not serves_both:
            break
        is_deciding = has_loop or hints.suggests(frame.name, hints.EVALUATION)
        if is_deciding and not serves_both and not (passes_it_on and _may_serve_training(facts, frame)):
            break
        if any(each.context.is_under(frame) for each in facts.trace.backwards):
            break
        if not passes_it_on and site.node not in facts.nodes_that_train:
            break
        site = outer
    return site


def _may_serve_training(facts: Facts, frame: Frame) -> bool:
    """Another caller differentiates the function's result or passes it on, or was not followed."""
    name, runs = frame.name, [each for each in facts.trace.frames if each.scope is frame.scope and each.caller]
    others = [each.result for each in runs if each is not frame and each.result is not None]
    if any(each in facts.fates.returned or facts.fates.may_be_differentiated(each) for each in others):
        return True
    followed = {each.caller.frame.scope for each in runs if each.caller}
    if any(name in each.attributes | (each.names - each.bound) for each in frame.module.scopes if each not in followed):
        return True
    seen = {each.module.path for each in facts.trace.frames}
    paths = [each for each in facts.project.search(name, rf"(?<!def )\b{name}\(") if each not in seen]
    # Many classes have a `predict`, so a file must name this one.
    owner = frame.function.owner if frame.function and len(hints.words_in(name)) == 1 else None
    return any(
        "backward(" in text and (owner is None or owner.name.name in text) for text in map(facts.project.text, paths)
    )
