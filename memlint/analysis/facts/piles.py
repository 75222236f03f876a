"""Outputs without a graph that pile up on the accelerator, batch after batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memlint.analysis.context import Repetition, Site
from memlint.analysis.events import Call, Insertion
from memlint.analysis.facts import retention
from memlint.analysis.facts.devices import Device
from memlint.analysis.facts.graphs import forward_site
from memlint.analysis.facts.retention import Retention, Way
from memlint.analysis.facts.steps import is_called_each_step, written_loops
from memlint.analysis.values import Carried, Choice, Container, Item, Link, Value, nearby, plain, upstream
from memlint.knowledge import hints, operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts

_ON_HOST = (Kind.PLAIN, Kind.ARRAY)
_KEEPS_SIZE = (Effect.COMPUTE, Effect.CONVERT, Effect.VIEW, Effect.DETACH, Effect.CONCATENATE)


@dataclass(eq=False)
class Pile:
    kept: Retention
    tensor: Value
    forward: Call


def find(facts: Facts) -> Iterator[Pile]:
    if not facts.steps.forwards:
        return
    candidates = [
        *retention.through_variables(facts.trace, _same_size, lambda value: facts.steps.runs_model(value.loop)),
        *retention.through_containers(facts.trace, lambda value: _may_be_output(facts, value)),
    ]
    for kept in candidates:
        if kept.way is Way.STORED and _goes_over_a_data_set(facts, kept):
            for tensor in upstream([kept.term], lambda each: each.inputs if each.op == "snapshot" else ()):
                if tensor.op != "snapshot" and (forward := _forward_behind(facts, tensor, kept)) is not None:
                    yield Pile(kept, tensor, forward)


def use_on_device(facts: Facts, kept: Retention) -> Site | None:
    """Where what was kept later meets a model or another tensor on the accelerator, without being moved there."""

    def later(value: Value) -> list[Value]:
        users = (*facts.graphs.users.get(value, ()), *facts.graphs.cutting_users.get(value, ()))
        return [each for each in users if each.op not in operations.MOVES and each.kind not in _ON_HOST]

    derived = dict.fromkeys(nearby(kept.contents, later))
    for value in derived:
        if value.link is Link.APPLIED and value.call is not None and facts.graphs.roles.of(value.call) is Kind.MODULE:
            return forward_site(value)
        others = [each for each in value.inputs if each not in derived] if value.link is not Link.SAME else []
        if any(facts.devices.of(each) is Device.ACCELERATOR and not facts.sizes.is_scalar(each) for each in others):
            return forward_site(value)
    return None


def _may_be_output(facts: Facts, value: Value) -> bool:
    return value.kind not in (Kind.PLAIN, Kind.ARRAY) and any(map(facts.steps.runs_model, value.context.loops()))


def _goes_over_a_data_set(facts: Facts, kept: Retention) -> bool:
    loop = kept.loop
    if kept.is_reset or loop.context.forward is not None or facts.is_unit_test(loop.context):
        return False
    if kept.insert is not None and kept.insert.how is Insertion.IN_PLACE:
        return False
    if loop.repetition is Repetition.ROOT:
        return is_called_each_step(loop) and not loop.context.root.is_forward
    is_inside_batch = any(
        facts.steps.is_batch_loop(each) or facts.steps.feeds_model(each) for each in written_loops(loop.context)
    )
    is_loader = loop.iterable is not None and plain(loop.iterable).kind is Kind.LOADER
    is_training_step = facts.steps.trains(loop) and facts.steps.is_batch_loop(loop)
    return (is_training_step or facts.steps.feeds_model(loop)) and (is_loader or not is_inside_batch)


def _forward_behind(facts: Facts, tensor: Value, kept: Retention) -> Call | None:
    """The call of which the tensor is the output, at much the same size, and still on the accelerator."""
    if facts.graphs.has_graph(tensor) or facts.fates.may_be_differentiated(tensor) or facts.sizes.is_loss_like(tensor):
        return None
    for each in nearby([tensor], lambda value: _same_size(value) if kept.loop.encloses(value.context) else ()):
        call = each.context.forward or (each.call if each.link is Link.APPLIED else None)
        if (
            call is not None
            and call.receiver is not None
            and facts.graphs.roles.of(call) is Kind.MODULE
            and kept.loop.encloses(call.context)
        ):
            return call if facts.devices.of(tensor) is Device.ACCELERATOR else None
    return None


def _same_size(value: Value) -> Sequence[Value]:
    if isinstance(value, Container):
        return [*value.inputs, value.rest] if value.rest else value.inputs
    if value.op == "part":
        key = value.key.index_ if isinstance(value.key, Item) else value.key
        return (
            value.inputs
            if key == 0 or (key in operations.ATTACHED_OUTPUT_FIELDS and not hints.suggests(key, hints.LOSS))
            else ()
        )
    keeps_size = value.op in ("index", "data") or operations.EFFECTS.get(value.op) in _KEEPS_SIZE
    return value.inputs if keeps_size or isinstance(value, Choice | Carried) else ()
