"""Retentions that keep an autograd graph alive from step to step, and what that costs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from memlint.analysis.context import Frame, Grad, Loop, Repetition, Site
from memlint.analysis.facts import retention
from memlint.analysis.facts.fates import reach
from memlint.analysis.facts.forwards import is_grad_surely_on, is_left_to_caller
from memlint.analysis.facts.graphs import forward_site
from memlint.analysis.facts.retention import Retention, Way
from memlint.analysis.facts.steps import (
    has_few_passes,
    is_called_each_step,
    is_named_evaluation,
    is_over_loader,
    varies_with,
    written_loops,
)
from memlint.analysis.values import (
    Container,
    Instance,
    Link,
    Value,
    birth,
    identity,
    nearby,
    options,
    plain,
    upstream,
)
from memlint.knowledge import hints, libraries, operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect
from memlint.source import nodes as n
from memlint.source.comments import without_comments

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts

_SAVE_NOTHING = frozenset({"add", "sub", "neg", "choice", "carried", "merge", "operands", "tuple", "copy"})


class Cost(Enum):
    """Why more than graph nodes stays alive."""

    NODES_ONLY = auto()
    NO_BACKWARD = auto()
    SIDE_BRANCH = auto()
    RETAINED = auto()
    INPUT_GRAD = auto()
    NOT_SCALAR = auto()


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

    @property
    def origin_site(self) -> Site:
        return forward_site(self.origin)

    @property
    def is_assumed(self) -> bool:
        """Only a `forward`'s argument brings the graph, and nothing shows that the module is ever trained."""
        owners = [cell.holder for cell in self.kept.cells if isinstance(cell.holder, Instance)]
        is_untrained = bool(owners) and all(each.of.vocabulary.isdisjoint(hints.TRAINED) for each in owners)
        return is_untrained and self.origin.context.root.is_forward and self.origin.link is not Link.APPLIED


def find(facts: Facts) -> list[Growth]:
    graphs = facts.graphs
    candidates = [
        *retention.through_variables(facts.trace, graphs.parents, graphs.has_graph),
        *retention.through_containers(facts.trace, graphs.has_graph),
    ]
    found: dict[tuple[object, ...], Growth] = {}
    for kept in candidates:
        if kept.insert is not None and kept.insert.holder.is_detached_in_place:
            continue
        origin = graphs.recorded_in(kept.term, kept.loop)
        if origin is None or (way := _way_it_leaks(facts, kept, origin)) is None:
            continue
        growth = Growth(kept, way, _handing_site(kept, origin), origin, *_cost(facts, kept, origin))
        growth.is_in_hook = origin.op == "hooked" or any(
            each.op == "hooked" for each in _graph_of(facts, kept.term, kept.loop)
        )
        key = growth.site.node, kept.site.node, growth.site.context.root
        if key not in found or found[key].cost is Cost.NODES_ONLY is not growth.cost:
            found[key] = growth
    return sorted(found.values(), key=lambda each: each.cost is Cost.NODES_ONLY)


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
    if _saves_nothing(facts, kept) or (kept.way is Way.FED_BACK and _starts_afresh_for_each_item(kept)):
        return None
    if facts.steps.trains(loop) and _is_backpropagated_each_pass(facts, loop, origin):
        return _leaks_in_training(facts, kept, origin, is_used)
    if is_used or fates.may_be_differentiated(origin):
        return None
    return kept.way if _leaks_without_backward(facts, kept, origin) else None


def _saves_nothing(facts: Facts, kept: Retention) -> bool:
    """An optimized input plus an offset: its graph holds no more than the result does."""
    graph = list(_graph_of(facts, kept.term, None))
    return kept.term not in facts.fates.differentiated and all(
        each.requires_grad or each.op in _SAVE_NOTHING or operations.EFFECTS.get(each.op) is Effect.CONVERT
        for each in graph
    )


def _starts_afresh_for_each_item(kept: Retention) -> bool:
    """The loop goes over one item of the data, such as the turns of a dialogue, and its state begins with the item."""
    outer, iterable = next(written_loops(kept.loop.context), None), kept.loop.iterable
    if outer is None or iterable is None or is_over_loader(kept.loop):
        return False
    sources = nearby([iterable], lambda each: each.inputs if each.op in ("enumerate", "zip", "part") else ())
    is_over_item = any(each.op == "element" and each.context.loop is outer for each in sources)
    return is_over_item and outer.encloses(birth(kept.contents[0]))


def _is_backpropagated_each_pass(facts: Facts, loop: Loop, origin: Value) -> bool:
    if loop.repetition is Repetition.ROOT and not is_called_each_step(loop):
        return facts.steps.is_batch_loop(loop)
    return origin.context.root is loop.context.root


def _leaks_in_training(facts: Facts, kept: Retention, origin: Value, is_used: bool) -> Way | None:
    if facts.steps.is_part_of_one_batch(kept.loop):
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
    touched = any(each in facts.fates.differentiated for each in _graph_of(facts, kept.term, kept.loop))
    return not touched and (not is_own_step or any(map(facts.fates.leaves_view, kept.contents)))


def _leaks_without_backward(facts: Facts, kept: Retention, origin: Value) -> bool:
    loop, context = kept.loop, origin.context
    forward = context.forward or origin.call
    if forward is None or forward.receiver is None or not is_grad_surely_on(forward) or _is_shortened(facts, kept):
        return False
    if any(
        each.requires_grad and each.op != "weights" and each.op != "part" for each in _graph_of(facts, kept.term, None)
    ):
        return False  # someone wants a gradient for an input
    if loop.repetition is not Repetition.WRITTEN or not facts.steps.runs_model(loop) or has_few_passes(loop):
        return False
    if varies_with(forward.receiver, loop) or loop.encloses(birth(forward.receiver)) or facts.is_unit_test(context):
        return False
    if (facts.fates.leaves_view(origin) and is_left_to_caller(forward)) or _collects_one_result(facts, kept):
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


def _collects_one_result(facts: Facts, kept: Retention) -> bool:
    """The loop goes over the tokens, views or agents of one step. Its list is returned, or goes on to a model."""
    loop = kept.loop
    if kept.insert is None or is_over_loader(loop):
        return False
    if kept.site.node in facts.fates.differentiated_nodes or _unrolls_a_cell(facts, kept):
        return True
    frame = loop.context.frame
    if birth(kept.insert.holder).frame is not frame or _strides(loop):
        return False
    after = [each for each in facts.trace.applications if each.context.frame is frame and each.time > kept.insert.time]
    after = [each for each in after if facts.graphs.roles.of(each) in (Kind.MODULE, Kind.LAYER)]
    fed = [value for call in after if not loop.encloses(call.context) for value in call.values]
    returned = [frame.result] if frame.result is not None and _is_decoding(facts, loop) else []
    return not reach([*fed, *returned]).isdisjoint(kept.contents)


def _unrolls_a_cell(facts: Facts, kept: Retention) -> bool:
    """A recurrent cell takes one step of time, so a loop that calls only cells goes over one sequence."""
    calls = [each for each in facts.steps.forwards if kept.loop.encloses(each.context)]
    return all(each.receiver and identity(each.receiver).op in libraries.RECURRENT_CELLS for each in calls)


def _strides(loop: Loop) -> bool:
    """`range(0, total, batch_size)`."""
    return loop.iterable is not None and loop.iterable.op == "range" and len(loop.iterable.inputs) == 3


def _is_decoding(facts: Facts, loop: Loop) -> bool:
    """It draws no data, and hands a state with a graph from pass to pass."""
    return not facts.steps.feeds_model(loop) and any(
        facts.graphs.has_graph(each) and each in facts.graphs.users for each in loop.carried.values()
    )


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
    if facts.devices.is_copied_to_host(kept.term):
        return True  # it is not kept for a loss
    is_removed = ".remove(" in without_comments(kept.loop.context.frame.module.document.text)
    return not is_removed and not is_ever_reset(facts, kept)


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


def _graph_of(facts: Facts, value: Value, loop: Loop | None) -> Iterator[Value]:
    parents = facts.graphs.parents
    return nearby([value], lambda each: parents(each) if loop is None or loop.encloses(each.context) else ())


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


def _cost(facts: Facts, kept: Retention, origin: Value) -> tuple[Cost, Site | None]:
    graph = list(_graph_of(facts, kept.term, kept.loop))
    passes = [each for each in facts.fates.backwards_through(origin) if kept.loop.encloses(each.context)]
    if not passes:
        is_out_of_view = facts.steps.trains(kept.loop) and facts.fates.may_be_differentiated(origin)
        return Cost.NODES_ONLY if is_out_of_view else Cost.NO_BACKWARD, None
    if retained := next((each for each in passes if each.retains_graph and each is passes[-1]), None):
        return Cost.RETAINED, retained.site
    for request in facts.trace.grad_requests:
        if kept.loop.encloses(request.context) and request.value in graph:
            return Cost.INPUT_GRAD, request.site
    if kept.way is Way.STORED and not all(
        facts.sizes.is_loss_like(each, facts.graphs.has_graph) for each in _tensors_in(facts, kept.term)
    ):
        return Cost.NOT_SCALAR, passes[-1].site
    return Cost.SIDE_BRANCH if _has_side_branch(facts, kept) else Cost.NODES_ONLY, passes[-1].site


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
