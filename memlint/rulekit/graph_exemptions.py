"""The exemptions that MEM101, MEM102 and MEM103 have in common. Each of them has more in its own file."""

from __future__ import annotations

from memlint.analysis.context import Loop, Repetition
from memlint.analysis.facts.escapes import reach
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.forwards import is_grad_surely_on, is_left_to_caller, returns_graph_to_caller
from memlint.analysis.facts.kept_graphs import KeptGraph, Setting
from memlint.analysis.facts.liveness import graph_of, saves_nothing
from memlint.analysis.facts.loops import (
    has_few_passes,
    has_stride,
    is_called_each_step,
    is_named_evaluation,
    is_over_loader,
    varies_with,
    written_loops,
)
from memlint.analysis.facts.resets import is_ever_reset
from memlint.analysis.facts.retention import Accumulation, Retention
from memlint.analysis.ops import Op
from memlint.analysis.syntax import words_in
from memlint.analysis.values import (
    Carried,
    Link,
    Value,
    birth,
    identity,
    nearby,
    options,
)
from memlint.models.schema import Kind, Tag
from memlint.rulekit.exemptions import Exemptions

of_any_kept_graph = Exemptions[KeptGraph]()
of_module_state = Exemptions[KeptGraph]()
when = of_any_kept_graph.when


@when("inside-forward", "the loop is part of one forward pass")
def _inside_forward(facts: Facts, graph: KeptGraph) -> bool:
    return graph.setting is Setting.INSIDE_FORWARD


@when("cpu-only", "the project trains models of its own, and has no code that moves one to a GPU")
def _cpu_only(facts: Facts, graph: KeptGraph) -> bool:
    return facts.host_only.is_project_without_accelerator


@when("saves-nothing", "the graph only adds and copies, so it holds no more than the result does")
def _saves_nothing(facts: Facts, graph: KeptGraph) -> bool:
    return graph.setting in (Setting.TRAINING, Setting.NO_BACKWARD) and saves_nothing(facts, graph.retention)


@when("parts-of-one-batch", "the loop goes over the few parts of one step, inside the loop that draws the data")
def _parts_of_one_batch(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    if graph.setting is Setting.TRAINING:
        return facts.loops.is_part_of_one_batch(kept.loop)
    outer = [each for each in written_loops(kept.loop.context) if is_over_loader(each)]
    is_fresh = not is_over_loader(kept.loop) and any(each.encloses(birth(kept.contents[0])) for each in outer)
    return graph.setting is Setting.NO_BACKWARD and is_fresh


@when("one-model-a-pass", "each pass has another model, as in a loop over agents or an ensemble")
def _one_model_a_pass(facts: Facts, graph: KeptGraph) -> bool:
    loop, model = graph.retention.loop, graph.forward.receiver if graph.forward else None
    if graph.setting is Setting.TRAINING:
        return facts.loops.trains_one_model_each_pass(loop)
    is_untrained = graph.setting is Setting.NO_BACKWARD and loop.repetition is Repetition.WRITTEN
    return is_untrained and model is not None and (varies_with(model, loop) or loop.encloses(birth(model)))


@when("trained-for-another-caller", "another caller, or a branch that was not taken, differentiates what is kept")
def _trained_for_another_caller(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    if graph.setting is not Setting.TRAINING or not kept.is_reset or graph.is_differentiated:
        return False
    is_seen = not facts.escapes.differentiated_nodes.isdisjoint({kept.site.node, kept.joint and kept.joint.node})
    return is_seen or facts.grad_needs.has_unreached_backward(kept.loop.context.frame.scope)


@when("window", "old items are popped")
def _window(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    if graph.setting not in (Setting.TRAINING, Setting.NO_BACKWARD) or not kept.is_reset:
        return False
    pops = facts.trace.named_inside(kept.loop.context.root, "pop", "popleft")
    return any(each.receiver and kept.contents[0] in options(each.receiver) for each in pops)


@when("kept-for-later", "no backward pass in view touches the graph, and code out of view may train on it")
def _kept_for_later(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    if graph.setting is not Setting.TRAINING or graph.is_differentiated:
        return False
    steps = facts.trace.named_inside(kept.loop, "step") if kept.loop.repetition is Repetition.WRITTEN else ()
    if steps and not kept.is_reset and _is_trained_in(facts, graph):
        return False  # each step changes the weights, after which no backward pass can use the graph
    is_own_step = kept.loop.repetition is Repetition.WRITTEN or is_called_each_step(kept.loop)
    is_touched = any(each in facts.escapes.differentiated for each in graph_of(facts, kept.term, kept.loop))
    return not is_touched and (not is_own_step or any(map(facts.escapes.leaves_view, kept.contents)))


def _is_trained_in(facts: Facts, graph: KeptGraph) -> bool:
    model = identity(graph.forward.receiver) if graph.forward and graph.forward.receiver else None
    same = (
        each
        for each in facts.loops.forwards_in(graph.retention.loop)
        if each.receiver and identity(each.receiver) is model
    )
    return any(each.result in facts.escapes.differentiated for each in same)


@when("differentiated-later", "a backward pass after the loop needs the graph")
def _differentiated_later(facts: Facts, graph: KeptGraph) -> bool:
    is_used = graph.is_differentiated or facts.escapes.may_be_differentiated(graph.origin)
    return graph.setting is Setting.NO_BACKWARD and is_used


@when("no-model-loop", "no loop in view runs a model again and again")
def _no_model_loop(facts: Facts, graph: KeptGraph) -> bool:
    loop = graph.retention.loop
    runs_model = graph.forward is not None and loop.repetition is Repetition.WRITTEN and facts.loops.runs_model(loop)
    return graph.setting is Setting.NO_BACKWARD and not runs_model


@when("few-passes", "the loop ends after a few passes, and is no training loop that collects")
def _few_passes(facts: Facts, graph: KeptGraph) -> bool:
    is_fed_back = graph.setting is Setting.TRAINING and graph.retention.how is Accumulation.FED_BACK
    return (is_fed_back or graph.setting is Setting.NO_BACKWARD) and has_few_passes(graph.retention.loop)


@when("grad-mode-unknown", "a caller or a base class out of view may turn grad off")
def _grad_mode_unknown(facts: Facts, graph: KeptGraph) -> bool:
    return (
        graph.setting is Setting.NO_BACKWARD
        and graph.forward is not None
        and not is_grad_surely_on(facts, graph.forward)
    )


@when("input-gradient", "an input requires a gradient, so someone has a use for the graph")
def _input_gradient(facts: Facts, graph: KeptGraph) -> bool:
    values = graph_of(facts, graph.retention.term, None) if graph.setting is Setting.NO_BACKWARD else ()
    return any(each.requires_grad and each.op not in (Op.WEIGHTS, Op.PART) for each in values)


@when("left-to-caller", "a model's own method returns the result, and leaves the grad mode to its caller")
def _left_to_caller(facts: Facts, graph: KeptGraph) -> bool:
    if graph.setting is not Setting.NO_BACKWARD or (forward := graph.forward) is None:
        return False
    is_handed_out = facts.escapes.leaves_view(graph.origin) and is_left_to_caller(forward)
    return is_handed_out or returns_graph_to_caller(facts, forward)


@when("parts-of-one-result", "it collects the tokens, views or samples of one result")
def _parts_of_one_result(facts: Facts, graph: KeptGraph) -> bool:
    kept, loop = graph.retention, graph.retention.loop
    if graph.setting is not Setting.NO_BACKWARD or kept.insert is None or is_over_loader(loop):
        return False
    if kept.site.node in facts.escapes.differentiated_nodes or _unrolls_a_cell(facts, loop):
        return True
    if (
        graph.forward
        and not facts.loops.feeds_model(loop)
        and not reach(graph.forward.values).isdisjoint(kept.contents)
    ):
        return True  # later passes read it
    frame = loop.context.frame
    if birth(kept.insert.holder).frame is not frame or has_stride(loop):
        return False
    is_estimate = frame.receiver is not None and frame.receiver.kind is Kind.MODULE and _is_sampling(facts, loop)
    returned = [frame.result] if frame.result is not None and (is_estimate or _is_decoding(facts, loop)) else []
    return not reach(returned).isdisjoint(kept.contents) or _goes_on_to_a_model(facts, kept)


def _goes_on_to_a_model(facts: Facts, kept: Retention) -> bool:
    later = nearby(kept.contents, lambda each: facts.autograd.users.get(each, ()))
    calls = [each.call for each in later if each.link is Link.APPLIED and each.call and each.call.receiver]
    after = [
        each for each in calls if each.context.frame is kept.loop.context.frame and not kept.loop.encloses(each.context)
    ]
    fed = [value for each in after if facts.roles.of(each) in (Kind.MODULE, Kind.LAYER) for value in each.values]
    return not reach(fed).isdisjoint(kept.contents)


def _unrolls_a_cell(facts: Facts, loop: Loop) -> bool:
    """A recurrent cell takes one step of time, so a loop that calls only cells goes over one sequence."""
    return all(
        each.receiver and Tag.CELL in identity(each.receiver).model.tags for each in facts.loops.forwards_in(loop)
    )


def _is_sampling(facts: Facts, loop: Loop) -> bool:
    """True if it draws no data, or draws from a distribution."""
    call = loop.iterable.call if loop.iterable is not None else None
    return not facts.loops.feeds_model(loop) or (call is not None and call.method in ("sample", "rsample"))


def _is_decoding(facts: Facts, loop: Loop) -> bool:
    """True if it draws no data, and hands a state with a graph from pass to pass."""
    states = (each for each in loop.carried.values() if each in facts.autograd.users)
    return not facts.loops.feeds_model(loop) and any(map(facts.autograd.has_graph, states))


@when("held-by-recurrence", "the loop's state chains its passes, which stay alive with or without this holder")
def _held_by_recurrence(facts: Facts, graph: KeptGraph) -> bool:
    kept, loop, autograd = graph.retention, graph.retention.loop, facts.autograd
    if graph.setting is not Setting.NO_BACKWARD or kept.how is Accumulation.FED_BACK or facts.loops.feeds_model(loop):
        return False

    def is_of_this_pass(value: Value) -> bool:
        return loop.encloses(value.context) and not (isinstance(value, Carried) and value.loop is loop)

    inside = nearby([kept.term], lambda each: autograd.parents(each) if is_of_this_pass(each) else ())
    states = [each.back for each in inside if isinstance(each, Carried) and each.loop is loop and each.back]
    return any(autograd.has_graph(each) and loop.encloses(each.context) for each in states)


@when("no-sign-of-evaluation", "neither eval mode, a name nor a loop over data shows that no backward pass follows")
def _no_sign_of_evaluation(facts: Facts, graph: KeptGraph) -> bool:
    is_open = facts.escapes.leaves_view(graph.origin) or graph.retention.how is Accumulation.FED_BACK
    return graph.setting is Setting.NO_BACKWARD and _signs_of_evaluation(facts, graph) < 1 + is_open


def _signs_of_evaluation(facts: Facts, graph: KeptGraph) -> int:
    is_in_eval_mode = graph.forward is not None and graph.forward.eval_call is not None
    return is_in_eval_mode + is_named_evaluation(graph.origin.context) + facts.loops.feeds_model(graph.retention.loop)


@of_module_state.when("not-each-step", "the loop that calls the module neither trains nor goes over a loader")
def _not_each_step(facts: Facts, graph: KeptGraph) -> bool:
    loop = graph.retention.loop
    is_step = is_called_each_step(loop) or facts.loops.trains(loop) or is_over_loader(loop)
    return graph.setting is Setting.MODULE_STATE and not is_step


@of_module_state.when("state-is-reset", "the project empties, replaces or detaches the module's attribute")
def _state_is_reset(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    return graph.setting is Setting.MODULE_STATE and (kept.is_reset or is_ever_reset(facts, kept))


@of_module_state.when(
    "stored-under-a-flag", "the module stores it under a condition, perhaps once or only for debugging"
)
def _stored_under_a_flag(facts: Facts, graph: KeptGraph) -> bool:
    kept = graph.retention
    if graph.setting is not Setting.MODULE_STATE or kept.how is not Accumulation.STORED:
        return False
    around = [each.tests for each in kept.site.context.branches() if each.tests and each.node.contains(kept.site.node)]
    return not all(any("training" in words_in(each) for each in tests) for tests in around)
