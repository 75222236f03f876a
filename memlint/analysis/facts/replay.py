"""Collections that are sampled at random, as replay buffers are."""

from __future__ import annotations

from memlint.analysis.context import Repetition
from memlint.analysis.events import Trace
from memlint.analysis.facts.retention import Retention
from memlint.analysis.values import Instance, Value, options
from memlint.models.schema import Kind
from memlint.source import nodes as n

_DRAWS = ("sample", "choice", "choices", "randint", "randrange")


class ReplayBuffers:
    def __init__(self, trace: Trace) -> None:
        draws = (each for each in trace.named(*_DRAWS) if each.name.startswith("random."))
        self._sampled = {option for each in draws for value in each.arguments[:1] for option in options(value)}

    def is_filled_by(self, kept: Retention) -> bool:
        holder = kept.insert.holder if kept.insert else None
        if holder is None or holder.kind is not Kind.CONTAINER or kept.is_reset:
            return False
        return kept.loop.repetition is not Repetition.ROOT and self.is_sampled(holder)

    def is_sampled(self, holder: Value) -> bool:
        return holder in self._sampled or _is_sampled_by_a_method(holder)


def _is_sampled_by_a_method(holder: Value) -> bool:
    owner = holder.owner
    methods = (method for _, method in owner.of.methods()) if isinstance(owner, Instance) else ()
    draws = (call for each in methods if each.scope.mentions(str(holder.key)) for call in each.scope.calls)
    return any("random." in (n.dotted_name(each.callee) or "") and n.last_name(each) in _DRAWS for each in draws)
