"""Why a forward that records a graph is left alone."""

from __future__ import annotations

from bisect import bisect_right

from memlint.analysis.facts.facts import Facts
from memlint.rulekit.exemptions import Exemptions
from memlint.rulekit.purposes import Forward, Purpose, is_made_up
from memlint.rulekit.terms import (
    Call,
    Grad,
    Instance,
    Kind,
    Link,
    Op,
    Repetition,
    Value,
    callee_text,
    extents,
    has_stride,
    hints,
    identities,
    identity,
    is_grad_surely_on,
    is_left_to_caller,
    is_over_loader,
    is_tiny,
    literal,
    nearby,
    open_inputs,
    owners,
    possible_forwards,
    reach,
    repeating,
    returns_graph_to_caller,
    torch_names,
)
from memlint.rulekit.terms import nodes as n

_MOST_FORWARDS_SEARCHED, _MOST_BACKWARDS_SEARCHED = 8, 4
_PRODUCTS = ("matmul", "mm", "bmm", "spmm", "einsum")
"""A model that scores every item by one of these keeps more than indices."""
of_any_forward = Exemptions[Forward]()
exempt = Exemptions[Forward](of_any_forward)


@of_any_forward.when("grad-off", "grad is turned off here, by a caller, globally or by the framework")
def grad_off(facts: Facts, forward: Forward) -> bool:
    return forward.call.context.grad is Grad.OFF


@of_any_forward.when("grad-mode-unknown", "a flag, a caller or a base class out of view may turn grad off")
def grad_mode_unknown(facts: Facts, forward: Forward) -> bool:
    return not is_grad_surely_on(facts, forward.call)


@of_any_forward.when(
    "records-no-graph",
    "the weights are frozen or absent, or the output goes through `.numpy()`, which raises on a graph",
)
def records_no_graph(facts: Facts, forward: Forward) -> bool:
    return not forward.outputs


@of_any_forward.when("lookup", "the model is an embedding, which saves only its indices")
def lookup(facts: Facts, forward: Forward) -> bool:
    def is_lookup(output: Value) -> bool:
        callee = output.call.receiver if output.call else None
        node = output.node.callee if isinstance(output.node, n.Call) else None
        is_one_of_tables = isinstance(node, n.Subscript) and hints.suggests(n.last_name(node.base), hints.LOOKUP)
        return is_one_of_tables or (callee is not None and identity(callee).made_by == "torch.nn.Embedding")

    if not all(map(is_lookup, forward.outputs)):
        return False
    later = nearby(forward.outputs, lambda each: facts.autograd.users.get(each, ()))
    return not any(each.op in _PRODUCTS and each.context.frame.receiver for each in later)


@of_any_forward.when("retried-with-grad", "where the model raises without grad, the file calls it again with grad on")
def retried_with_grad(facts: Facts, forward: Forward) -> bool:
    return forward.call.receiver is not None and identity(forward.call.receiver) in facts.loops.retried_with_grad


@of_any_forward.when("cpu-only", "the program builds the model itself and never moves it, or names no GPU at all")
def cpu_only(facts: Facts, forward: Forward) -> bool:
    return facts.host_only.runs([forward.call])


@of_any_forward.when("passes-a-gradient", "for another caller, a gradient has to pass through this line")
def passes_a_gradient(facts: Facts, forward: Forward) -> bool:
    node = forward.site.node if forward.is_reference else None
    same = (each for each in facts.loops.forwards if node and any(one.node is node for one in each.site.call_path()))
    return any(
        each.result in facts.escapes.differentiated and any(map(facts.autograd.has_graph, each.values)) for each in same
    )


@exempt.when("differentiated", "the output is differentiated, or goes to code that may do so")
def differentiated(facts: Facts, forward: Forward) -> bool:
    is_trained = forward.call.result in facts.escapes.differentiated
    return is_trained or any(map(facts.escapes.may_be_differentiated, forward.outputs))


@of_any_forward.when("grad-asked-for", "the call stands under `enable_grad`, or its input requires a gradient")
def grad_asked_for(facts: Facts, forward: Forward) -> bool:
    for site in forward.call.site.call_path():
        for statement in site.module.tree.statements_around(site.node.start):
            managers = [each for each, _ in statement.items] if isinstance(statement, n.With) else []
            decorators = statement.decorators if isinstance(statement, n.Function) else []
            is_asked = any(n.last_name(each) == "enable_grad" for each in (*managers, *decorators))
            if is_asked and not (forward.is_named and site.node is not forward.call.node and _trains(statement)):
                return True
    if not (requested := facts.autograd.requested):
        return False
    given = (value for each in forward.call.context.frames() if each.call for value in each.call.values)
    return not requested.isdisjoint([*given, *nearby(forward.call.values, open_inputs)])


def _trains(statement: n.Statement) -> bool:
    return any(isinstance(each, n.Call) and n.last_name(each) == "backward" for each in n.descendants(statement))


@of_any_forward.when("gradient-is-read", "the program reads an output's `.grad`, or has a backward pass for it alone")
def gradient_is_read(facts: Facts, forward: Forward) -> bool:
    if not facts.escapes.with_grad_read.isdisjoint([forward.call.result, *forward.outputs]):
        return True
    passes = facts.escapes.backwards_through(forward.outputs[0]) if forward.is_reference else []
    return any(_reaches_only_untrained_models(facts, each.objectives) for each in passes)


def _reaches_only_untrained_models(facts: Facts, objectives: list[Value]) -> bool:
    sources = (each for each in reach(objectives) if each in facts.autograd.sources)
    calls = [each.context.forward or each.call for each in sources]
    return all(each and each.receiver and facts.optimizers.leaves_out(each.receiver) for each in calls)


@of_any_forward.when("differentiates-itself", "the model's own `forward` takes or watches a gradient")
def differentiates_itself(facts: Facts, forward: Forward) -> bool:
    assert forward.call.receiver is not None
    annotated = (each for each in identities(forward.call.receiver) if isinstance(each, Instance) and not each.call)
    if any(facts.index.has_subclass_that_differentiates(each.of.definition.name.name) for each in annotated):
        return True
    methods = possible_forwards(forward.call)
    called = {n.last_name(each) for method in methods for scope in method.scope.walk() for each in scope.calls}
    if "requires_grad_" in called and facts.index.calls_anywhere("autograd", "autograd.grad"):
        return True  # a helper takes the gradient that it asks for
    is_guarded = any(method.scope.mentions(word) for method in methods for word in ("requires_grad", "training"))
    return not called.isdisjoint(torch_names.DERIVATIVES | (set() if is_guarded else torch_names.RAISE_WITHOUT_GRAPH))


@of_any_forward.when("switched-by-a-flag", "the other arm of an `if` makes the same call without grad")
def switched_by_a_flag(facts: Facts, forward: Forward) -> bool:
    def has_twin(made: Call | None) -> bool:
        twins = facts.loops.without_grad.get((made.context.frame, callee_text(made)), ()) if made else ()
        return made is not None and any(each.context.excludes(made.context) for each in twins)

    return has_twin(forward.call) or all(has_twin(each.call) for each in forward.outputs)


@exempt.when(
    "reaches-a-loss-unseen", "a hook, an attribute or a buffer may carry activations to the next backward pass"
)
def reaches_a_loss_unseen(facts: Facts, forward: Forward) -> bool:
    call = forward.call
    assert call.receiver is not None
    backwards = facts.trace.inside(call.context.root, facts.trace.backwards)
    first = bisect_right(backwards, call.time, key=lambda each: each.time)
    later = backwards[first : first + _MOST_BACKWARDS_SEARCHED]
    if later and not facts.escapes.recorded.isdisjoint(forward.outputs):
        return True
    hooks = facts.method_calls(*sorted(torch_names.FORWARD_HOOKS), inside=call.context.root)
    in_place = {each.node for each in hooks if each.time < call.time}
    graphs = (value for each in later if in_place for value in nearby(each.objectives, open_inputs))
    if any(each.op is Op.HOOKED and each.node in in_place for each in graphs):
        return True
    models = set(identities(call.receiver))
    for backward in (
        each for each in later if not forward.loops or next(repeating(each.context), None) is forward.loops[0]
    ):
        graph = list(nearby(backward.objectives, open_inputs))
        is_explained = any(each.link is Link.APPLIED or each.requires_grad for each in graph)
        if not is_explained or any(_is_read_from(each, models) for each in graph):
            return True
    return False


def _is_read_from(value: Value, models: set[Value]) -> bool:
    is_getter = value.link is Link.APPLIED and value.call is not None and value.call.method and not value.call.values
    is_state = value.op is Op.PART and not value.requires_grad and not models.isdisjoint(list(owners(value))[1:])
    return bool(is_getter) or is_state or value.op is Op.HOOKED


@exempt.when(
    "only-a-name", "only its name says that it is a model, and a wrapper that turns grad off could bear that too"
)
def only_a_name(facts: Facts, forward: Forward) -> bool:
    call = forward.call
    if forward.is_in_eval_mode or facts.roles.is_sure(call):
        return False
    if forward.is_named and forward.is_over_data and call.receiver and identity(call.receiver).may_be_module:
        return False
    is_scoring = forward.is_over_data and facts.autograd.is_scored(call)
    return not _handles_tensors(facts, call) or not (forward.leaves_view or forward.is_named or is_scoring)


def _handles_tensors(facts: Facts, call: Call) -> bool:
    users = facts.autograd.users
    made = [call.result, *users.get(call.result, ())] if call.result else []
    around = [*nearby(call.values, extents.same_rows), *(user for each in made for user in users.get(each, ()))]
    around += [user for each in made for user in facts.autograd.cutting_users.get(each, ())]
    is_scored = not facts.autograd.used_as_scores.isdisjoint(made) or any(each.op is Op.DATA for each in around)
    return is_scored or any(each.kind is Kind.TENSOR or each.effect is not None for each in around)


@exempt.when("left-to-caller", "a model's own method returns the result, and leaves the grad mode to its caller")
def left_to_caller(facts: Facts, forward: Forward) -> bool:
    if forward.is_named and any(has_stride(each) or is_over_loader(each) for each in forward.idle_loops):
        later = nearby(forward.outputs, lambda each: facts.autograd.users.get(each, ()))
        if any(each.op == "cpu" for each in later):
            return False  # it gathers a whole data set's results on the host, and nobody wants their graph
    return returns_graph_to_caller(facts, forward.call) or (forward.leaves_view and is_left_to_caller(forward.call))


@exempt.when("no-sign-of-evaluation", "the output goes to code out of view, and little shows that this is evaluation")
def no_sign_of_evaluation(facts: Facts, forward: Forward) -> bool:
    signs = forward.is_in_eval_mode + forward.is_named + (forward.is_over_data or forward.is_in_named_rollout)
    return forward.leaves_view and (forward.is_in_step or signs < 2)


@exempt.when("returned-as-in-training", "training runs this line too, and this caller returns the graph in train mode")
def returned_as_in_training(facts: Facts, forward: Forward) -> bool:
    if forward.is_in_eval_mode or facts.escapes.returned.isdisjoint(forward.outputs):
        return False
    entry = forward.call.context.root.frame
    is_named = entry is not None and hints.suggests(entry.name, hints.EVALUATION)
    nodes = {each.node for each in forward.call.site.call_path()}
    return not is_named and not nodes.isdisjoint(facts.grad_needs.nodes_that_train | facts.escapes.differentiated_nodes)


@exempt.when("wrapper", "it is a module's own `__call__`, and what that calls may be no model")
def wrapper(facts: Facts, forward: Forward) -> bool:
    followed = forward.call.followed
    is_wrapper = not forward.leaves_view and followed is not None and followed.name.name == "__call__"
    return is_wrapper and not any(each.call and facts.roles.is_sure(each.call) for each in forward.outputs)


@exempt.when("side-effect", "the result is dropped, so a hook, a mode or an argument may carry it to a loss")
def side_effect(facts: Facts, forward: Forward) -> bool:
    call = forward.call
    statement = call.site.module.statement_at(call.node)
    is_dropped = isinstance(statement, n.Evaluate) and call.node in statement.values
    is_given_mode = not call.followed and any(isinstance(literal(each), str) for each in call.values)
    is_inference = forward.is_in_eval_mode or forward.is_named or any(map(is_over_loader, forward.idle_loops))
    is_unexplained = not is_inference and not all(map(is_made_up, call.values))
    frame = call.context.frame
    is_models_own = frame.receiver is not None and frame.receiver.kind is Kind.MODULE
    if is_models_own and "forward" in frame.name and is_unexplained and literal(frame.result) is None:
        return True
    # As a simulator of spiking layers does.
    steps_a_part = is_models_own and isinstance(call.node, n.Call) and n.last_name(call.node) == "forward"
    steps_a_part = steps_a_part and call.receiver is not frame.receiver
    fills_its_argument = frame.result is not None and not set(call.values).isdisjoint(list(owners(frame.result))[1:])
    return is_dropped and (is_given_mode or is_unexplained or steps_a_part or fills_its_argument)


@exempt.when("just-trained", "a backward pass of this step has freed a graph of the same model, which leaves room")
def just_trained(facts: Facts, forward: Forward) -> bool:
    call = forward.call
    if forward.purpose is not Purpose.TRAINING_STEP or forward.is_in_eval_mode:
        return False
    in_step = facts.loops.forwards_in(forward.loops[0])
    first = bisect_right(in_step, call.time, key=lambda each: each.time)
    same = [
        each.result
        for each in in_step[max(0, first - _MOST_FORWARDS_SEARCHED) : first]
        if each.receiver is call.receiver
    ]
    return any(done.time < call.time for each in same if each for done in facts.escapes.backwards_through(each))


@exempt.when("unused-head", "a helper computes it beside other outputs, which are trained")
def unused_head(facts: Facts, forward: Forward) -> bool:
    return forward.site in facts.grad_needs.sites_that_train


@exempt.when("acts", "a few narrow layers pick the actions of a rollout, which costs next to nothing")
def acts(facts: Facts, forward: Forward) -> bool:
    is_in_training = any(map(facts.loops.trains, forward.loops))
    is_in_rollout = is_in_training and bool(forward.idle_loops) and not forward.is_over_data
    return is_in_rollout and forward.purpose is not Purpose.EVALUATION and is_tiny(forward.call.receiver)


@exempt.when("in-train-mode", "the model is put in train mode, and an attribute keeps its output, as for a hook")
def in_train_mode(facts: Facts, forward: Forward) -> bool:
    if forward.is_in_eval_mode or forward.is_named or forward.call.receiver is None:
        return False
    if reach(
        each.value for each in facts.trace.inside(forward.call.context.root, facts.trace.attribute_writes)
    ).isdisjoint(forward.outputs):
        return False
    calls = facts.method_calls("train", inside=forward.call.context.root)
    return any(identity(each.receiver) in owners(forward.call.receiver) for each in calls if each.receiver)


@exempt.when("dead-caller", "the script runs it without grad, and only a function that nothing uses leaves grad on")
def dead_caller(facts: Facts, forward: Forward) -> bool:
    call, root = forward.call, forward.call.context.root
    if root.function is None or root.function.owner is not None or root.function.contains(forward.site.node):
        return False
    same = (each.context for each in facts.loops.forwards if each.node is call.node)
    is_run_without_grad = any(each.grad is Grad.OFF and each.root.function is None for each in same)
    return is_run_without_grad and not any(facts.index.mentioning(root.function.name.name))


@exempt.when("namesake-trains", "the call may mean another class's method of that name, which trains")
def namesake_trains(facts: Facts, forward: Forward) -> bool:
    node = forward.site.node
    if (
        not isinstance(node, n.Call)
        or not isinstance(node.callee, n.Attribute)
        or n.dotted_name(node.callee.base) == "self"
    ):
        return False
    is_seen = any(
        each.scope.mentions("backward") for each in forward.call.context.frames() if each.name == node.callee.name
    )
    return not is_seen and facts.index.may_train(node.callee.name)


@exempt.when("may-be-of-forces", "the model's class is not in view, and one in the project differentiates in `forward`")
def may_be_of_forces(facts: Facts, forward: Forward) -> bool:
    assert forward.call.receiver is not None
    models = identities(forward.call.receiver)
    is_known = any(isinstance(each, Instance) or each.made_by not in ("", "torch.load") for each in models)
    return not is_known and (facts.index.has_a_model_of_forces() or facts.index.has_a_model_that_adapts())


@exempt.when("told-to-train", "it is called by a training function, with a flag that says so")
def told_to_train(facts: Facts, forward: Forward) -> bool:
    calls = [forward.call, *(each.call for each in forward.call.context.frames() if each.call)]
    flags = (value for call in calls for name, value in call.keywords.items() if name in hints.TRAINING_FLAGS)
    is_told = any(literal(each) is True for each in flags)
    return is_told and not forward.is_in_eval_mode and hints.suggests(forward.site.context.frame.name, hints.TRAINING)


@exempt.when("penalty", "it is given only a model, as a penalty on the weights is")
def penalty(facts: Facts, forward: Forward) -> bool:
    given = forward.call.values
    return not forward.call.followed and len(given) == 1 and identity(given[0]).kind is Kind.MODULE


@exempt.when("in-a-hook", "it is part of the forward pass of the module that is hooked")
def in_a_hook(facts: Facts, forward: Forward) -> bool:
    return any(each.repetition is Repetition.HOOK for each in forward.loops)


@exempt.when("inside-a-loss", "it runs while a loss is computed, and only its loop looks like evaluation")
def inside_a_loss(facts: Facts, forward: Forward) -> bool:
    if forward.purpose is not Purpose.EVALUATION or forward.is_in_eval_mode or forward.is_named:
        return False
    results = (each.result for each in forward.call.context.frames() if each.caller and each.result is not None)
    return any(not facts.escapes.differentiated.isdisjoint(nearby([each], open_inputs)) for each in results)
