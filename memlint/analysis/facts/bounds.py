"""Loops that go over the parts of one item, so that what they keep is bounded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memlint.analysis.context import Loop, Repetition
from memlint.analysis.facts.fates import reach
from memlint.analysis.facts.retention import Retention, Way
from memlint.analysis.facts.steps import (
    is_over_loader,
    written_loops,
)
from memlint.analysis.values import (
    Carried,
    Link,
    Value,
    birth,
    identity,
    nearby,
    upstream,
)
from memlint.knowledge import libraries
from memlint.knowledge.libraries import Kind

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


def starts_afresh_for_each_item(kept: Retention) -> bool:
    """The loop goes over one item of the data, such as the turns of a dialogue, and its state begins with the item."""
    outer, iterable = next(written_loops(kept.loop.context), None), kept.loop.iterable
    if outer is None or iterable is None or is_over_loader(kept.loop):
        return False
    sources = nearby([iterable], lambda each: each.inputs if each.op in ("enumerate", "zip", "part") else ())
    is_over_item = any(each.op == "element" and each.context.loop is outer for each in sources)
    return is_over_item and outer.encloses(birth(kept.contents[0]))


def may_be_short(facts: Facts, kept: Retention, way: Way) -> bool:
    """The holder may only ever get a few terms."""
    is_window = kept.is_reset and facts.steps.trains(kept.loop)
    is_short_list = way is Way.STORED and (is_window or _may_have_few_items(facts, kept.loop))
    return is_short_list or _may_unroll_time(facts, kept.loop)


def _may_have_few_items(facts: Facts, loop: Loop) -> bool:
    """Nothing shows that it goes over data or counts training steps: it could go over a few domains or epochs."""
    iterable = loop.iterable
    if loop.repetition is not Repetition.WRITTEN or is_over_loader(loop):
        return False
    if iterable is None or iterable.op == "range":
        return not (facts.steps.trains(loop) and facts.steps.is_batch_loop(loop))
    moved = [each for each in facts.devices.moves if loop.encloses(each.context)]
    drawn = upstream(
        moved, lambda each: each.inputs if loop.encloses(each.context) and each.link is not Link.APPLIED else ()
    )
    return not any(each.op == "element" and each.context.loop is loop for each in drawn)


def _may_unroll_time(facts: Facts, loop: Loop) -> bool:
    """It counts without training or drawing batches, as a loop over the time steps of one sequence does."""
    is_counted = loop.iterable is not None and loop.iterable.op == "range" and not _strides(loop)
    return is_counted and not facts.steps.trains(loop) and not facts.steps.feeds_model(loop)


def stays_within_one_batch(kept: Retention) -> bool:
    """The loop goes over the tasks or views of a batch, and each batch gets a new holder."""
    outer = [each for each in written_loops(kept.loop.context) if is_over_loader(each)]
    return not is_over_loader(kept.loop) and any(each.encloses(birth(kept.contents[0])) for each in outer)


def collects_one_result(facts: Facts, kept: Retention) -> bool:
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
    is_estimate = frame.receiver is not None and frame.receiver.kind is Kind.MODULE and _is_sampling(facts, loop)
    returned = [frame.result] if frame.result is not None and (is_estimate or _is_decoding(facts, loop)) else []
    return not reach([*fed, *returned]).isdisjoint(kept.contents)


def is_held_by_recurrence(facts: Facts, kept: Retention) -> bool:
    """The loop decodes one item, and its state chains the passes: they stay alive with or without this holder."""
    loop, graphs = kept.loop, facts.graphs
    if kept.way is Way.FED_BACK or loop.repetition is not Repetition.WRITTEN or facts.steps.feeds_model(loop):
        return False
    inside = nearby([kept.term], lambda each: graphs.parents(each) if _is_of_this_pass(each, loop) else ())
    states = [each.back for each in inside if isinstance(each, Carried) and each.loop is loop and each.back]
    return any(graphs.has_graph(each) and loop.encloses(each.context) for each in states)


def _is_of_this_pass(value: Value, loop: Loop) -> bool:
    return loop.encloses(value.context) and not (isinstance(value, Carried) and value.loop is loop)


def _unrolls_a_cell(facts: Facts, kept: Retention) -> bool:
    """A recurrent cell takes one step of time, so a loop that calls only cells goes over one sequence."""
    calls = [each for each in facts.steps.forwards if kept.loop.encloses(each.context)]
    return all(each.receiver and identity(each.receiver).op in libraries.RECURRENT_CELLS for each in calls)


def _is_sampling(facts: Facts, loop: Loop) -> bool:
    """It draws no data, or draws from a distribution."""
    call = loop.iterable.call if loop.iterable is not None else None
    return not facts.steps.feeds_model(loop) or (call is not None and call.method in ("sample", "rsample"))


def _strides(loop: Loop) -> bool:
    """`range(0, total, batch_size)`."""
    return loop.iterable is not None and loop.iterable.op == "range" and len(loop.iterable.inputs) == 3


def _is_decoding(facts: Facts, loop: Loop) -> bool:
    """It draws no data, and hands a state with a graph from pass to pass."""
    return not facts.steps.feeds_model(loop) and any(
        facts.graphs.has_graph(each) and each in facts.graphs.users for each in loop.carried.values()
    )
