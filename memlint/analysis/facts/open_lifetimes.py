"""Where a function keeps, moves or frees something, and only the program around it shows what that costs."""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis import hints
from memlint.analysis.context import Context, Frame, Grad, Repetition
from memlint.analysis.events import Insert
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.extents import loaded_whole, same_rows, sources
from memlint.analysis.facts.loops import written_loops
from memlint.analysis.facts.open_questions import is_argument
from memlint.analysis.ops import Op
from memlint.analysis.values import Instance, Link, Value, birth, given_name, identities, identity, nearby, options
from memlint.models.schema import Tag


def frames_that_a_program_settles(flow: Dataflow) -> Iterator[Frame]:
    searches = (
        _fills_a_metric,
        _frees_or_prepares,
        _moves_much,
        _keeps_an_output,
        _keeps_an_unknown_term,
        _keeps_what_an_argument_returns,
        _tells_listeners,
        _returns_a_checkpoint,
        _runs_a_reference,
    )
    contexts = (each for search in searches for each in search(flow) if each.root.counts and each.root.function)
    return (frame for each in contexts for frame in each.frames())


def _fills_a_metric(flow: Dataflow) -> Iterator[Context]:
    for call in flow.method_calls("update"):
        objects = identities(call.receiver) if call.receiver and not call.context.root.hook else ()
        metrics = (each for each in objects if each.made_by.startswith("torchmetrics."))
        if any(birth(each).root is not call.context.root for each in metrics):
            yield call.context


def _frees_or_prepares(flow: Dataflow) -> Iterator[Context]:
    """A method deletes an attribute to free the card, or gives a model to its object's accelerator."""
    freeing = {each.context.frame for each in flow.calls("torch.cuda.empty_cache")}
    deletions = (each for each in flow.trace.removals if each.context.frame in freeing)
    yield from (each.context for each in deletions if isinstance(identity(each.value).owner, Instance))
    for call in flow.calls_tagged(Tag.PICKS_GPU):
        if call.model.passes_all and call.receiver and call.receiver.owner and call.context.frame.name != "__init__":
            yield call.context


def _moves_much(flow: Dataflow) -> Iterator[Context]:
    """All that it has loaded, or an argument that is named for data, and not for a model of its own."""
    for move in flow.devices.moves:
        context = move.context
        is_set_up = context.frame.name == "__init__" or not flow.trace.inside(context.root, flow.loops.forwards)
        if is_set_up and context.forward is None and (_is_handed_data(move) or loaded_whole(move) is not None):
            yield context


def _is_handed_data(move: Value) -> bool:
    wholes = (each.owner or each if each.op is Op.ELEMENT else each for each in sources(move))
    return any(each.op is Op.PARAMETER and given_name(each) in hints.WHOLE_DATA for each in wholes)


def _keeps_an_output(flow: Dataflow) -> Iterator[Context]:
    """In a hook, in a method that some loop out of view may call, or as a generator."""
    yield from (each.context for each in flow.trace.inserts if _may_be_repeated(flow, each))
    yield from (each.context for each in flow.loops.forwards if any(one.yielded for one in each.context.frames()))


def _may_be_repeated(flow: Dataflow, insert: Insert) -> bool:
    context = insert.context
    if context.loop is not None and context.loop.repetition is Repetition.HOOK:
        return not flow.devices.is_copied_to_host(insert.value)
    if context.forward or context.root.hook or not flow.autograd.has_graph(insert.value):
        return False
    return birth(insert.holder).root is not context.root and next(written_loops(context), None) is None


def _keeps_an_unknown_term(flow: Dataflow) -> Iterator[Context]:
    """A step gives an output to a function that was handed in, and what that returns to a meter."""
    has_graph = flow.autograd.has_graph
    for call in flow.trace.followed:
        is_own = call.context.frame.module is flow.module
        if is_own and call.followed and hints.suggests(call.followed.name.name, hints.COLLECTING):
            unknown = [each for each in call.values if not has_graph(each)]
            made = nearby(unknown, lambda each: each.inputs if each.op is Op.PART else same_rows(each))
            makers = (each.call for each in made if each.link is Link.APPLIED and each.call)
            if any(
                each.receiver and is_argument(each.receiver) and any(map(has_graph, each.values)) for each in makers
            ):
                yield call.context


def _keeps_what_an_argument_returns(flow: Dataflow) -> Iterator[Context]:
    """In a loop without grad. That argument may be a model."""
    for insert in flow.trace.inserts:
        if insert.context.grad is Grad.OFF and next(written_loops(insert.context), None):
            calls = (each.call for each in nearby([insert.value], same_rows) if each.link is Link.APPLIED)
            if any(each and each.receiver and each.receiver.op is Op.PARAMETER for each in calls):
                yield insert.context


def _tells_listeners(flow: Dataflow) -> Iterator[Context]:
    """A loop runs a model, and calls objects that were handed in, which may keep its outputs."""
    for call in flow.trace.applications:
        is_event = call.method.startswith(("on_", "after_")) and call.values and not call.context.root.hook
        if is_event and any(map(flow.loops.runs_model, written_loops(call.context))):
            yield call.context


def _returns_a_checkpoint(flow: Dataflow) -> Iterator[Context]:
    """As it was saved. Its caller may resume from it on every rank."""
    for load in flow.calls("torch.load"):
        returned = load.context.frame.result
        is_resumed = load.context.frame.module.mentions("state_dict")
        if is_resumed and returned and load.result in options(returned) and not load.argument(1, "map_location"):
            yield load.context


def _runs_a_reference(flow: Dataflow) -> Iterator[Context]:
    """It has grad on for a model that is named so, and another file builds the optimizer."""
    for call in flow.trace.applications if not flow.optimizers.built else ():
        model = identity(call.receiver) if call.receiver and call.result in flow.autograd.sources else None
        if (
            model
            and hints.suggests(model.key, hints.REFERENCE)
            and is_argument(model)
            and call.context.root.hook is None
        ):
            yield call.context
