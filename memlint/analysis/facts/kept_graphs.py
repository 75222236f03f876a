"""Retentions of tensors that have an autograd graph, with the setting in which each happens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from memlint.analysis.classes import ClassValue
from memlint.analysis.context import Repetition, Site
from memlint.analysis.events import Call, Insertion
from memlint.analysis.facts import retention
from memlint.analysis.facts.autograd import forward_site
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.liveness import Cost, cost_of
from memlint.analysis.facts.loops import is_called_each_step
from memlint.analysis.facts.replay import ReplayBuffers
from memlint.analysis.facts.retention import Accumulation, Retention
from memlint.analysis.values import Instance, Value, nearby
from memlint.models.schema import Kind


class Setting(Enum):
    HOOK = auto()
    MODULE_STATE = auto()
    """A forward keeps it on its module, from call to call."""
    INSIDE_FORWARD = auto()
    REPLAY = auto()
    """The holder is sampled at random, so no backward pass can be meant to go through what it holds."""
    TRAINING = auto()
    """Each pass of the loop has a backward pass."""
    NO_BACKWARD = auto()


@dataclass(eq=False)
class KeptGraph:
    flow: Dataflow
    retention: Retention
    origin: Value
    """Where each pass starts the graph."""
    setting: Setting

    @property
    def how(self) -> Accumulation:
        kept = self.retention
        if self.setting is not Setting.MODULE_STATE:
            return Accumulation.STORED if self.setting is Setting.REPLAY else kept.how
        is_in_list = kept.insert is not None and kept.insert.holder.kind is Kind.CONTAINER
        return Accumulation.STORED if is_in_list and kept.how is Accumulation.STORED else Accumulation.FED_BACK

    @cached_property
    def site(self) -> Site:
        """Where the tensor is handed over: the retention's own site, or the call of a helper that leads there."""
        site, loop, levels = self.retention.site, self.retention.loop, 0
        for outer in list(site.call_path())[1:]:
            is_called_back = loop.repetition in (Repetition.CALLBACK, Repetition.HOOK) or outer.node is loop.node
            is_own_state = self.setting is Setting.MODULE_STATE and site.context.frame.name == "forward"
            is_entry = is_called_back or is_own_state or site.context.forward is not outer.context.forward
            if is_entry or self.origin.context.is_under(site.context.frame) or not loop.encloses(outer.context):
                break
            site, levels = outer, levels + 1
        is_inside_file = levels > 1 and site.module is self.retention.site.module
        return self.retention.site if is_inside_file and not self._is_given_a_tensor(site) else site

    def _is_given_a_tensor(self, call: Site) -> bool:
        """Rather than records that were built elsewhere, and that cannot be detached there."""
        frames = (each for each in self.retention.site.context.frames() if each.call and each.call.node is call.node)
        given = [
            value for each in frames if each.call for value in each.call.values if self.flow.autograd.has_graph(value)
        ]
        return not given or any(
            each.kind is not Kind.CONTAINER or each.context.frame is call.context.frame for each in given
        )

    @property
    def origin_site(self) -> Site:
        return forward_site(self.origin)

    @property
    def forward(self) -> Call | None:
        """The call of a model that records the graph."""
        call = self.origin.context.forward or self.origin.call
        return call if call is not None and call.receiver is not None else None

    @cached_property
    def is_differentiated(self) -> bool:
        """True if a backward pass may go through the holder."""
        escapes, kept = self.flow.escapes, self.retention
        passes = escapes.backwards_through(kept.term)
        is_spent = any(kept.loop.encloses(each.context) and not each.retains_graph for each in passes)
        if is_spent and kept.loop.repetition is Repetition.WRITTEN:  # code out of view would raise if it tried
            return not escapes.differentiated.isdisjoint(kept.contents)
        return any(map(escapes.may_be_differentiated, kept.contents))

    @cached_property
    def cost(self) -> tuple[Cost, Site | None]:
        """With the `backward` or the input that is its cause."""
        return cost_of(self.flow, self.retention, self.origin)


def find(flow: Dataflow) -> Iterator[KeptGraph]:
    autograd = flow.autograd
    replay = ReplayBuffers(flow.trace)
    for kept in (
        *retention.through_variables(flow.trace, autograd.parents, autograd.has_graph),
        *retention.through_containers(flow.trace, autograd.has_graph),
    ):
        is_cut = kept.term.kind is Kind.ARRAY or (kept.insert is not None and kept.insert.holder.is_detached_in_place)
        is_in_place = kept.insert is not None and kept.insert.how is Insertion.IN_PLACE
        if is_in_place and not _adds_a_graph(flow, kept):
            continue
        if not is_cut and (origin := autograd.recorded_in(kept.term, kept.loop)) is not None:
            yield KeptGraph(flow, kept, origin, _setting(flow, kept, origin, replay))


def _adds_a_graph(flow: Dataflow, kept: Retention) -> bool:
    """`totals[1] += count` does not, whatever another entry of `totals` has been given."""
    found = nearby([kept.term], lambda each: () if each in kept.contents else flow.autograd.parents(each))
    return any(each in flow.autograd.sources for each in found)


def _setting(flow: Dataflow, kept: Retention, origin: Value, replay: ReplayBuffers) -> Setting:
    loop = kept.loop
    if loop.repetition is Repetition.HOOK and not flow.loops.trains(loop):
        return Setting.HOOK
    is_training_loop = flow.loops.trains(loop) and bool(flow.trace.named_inside(loop, "step"))
    if loop.context.forward is not None and not is_training_loop:
        return Setting.INSIDE_FORWARD
    if kept.site.context.forward and any(isinstance(each.holder, Instance | ClassValue) for each in kept.cells):
        return Setting.MODULE_STATE
    if replay.is_filled_by(kept):
        return Setting.REPLAY
    if loop.repetition is Repetition.ROOT and not is_called_each_step(loop):
        is_each_pass = flow.loops.is_batch_loop(loop)
    else:
        is_each_pass = origin.context.root is loop.context.root
    return Setting.TRAINING if is_each_pass and flow.loops.trains(loop) else Setting.NO_BACKWARD
