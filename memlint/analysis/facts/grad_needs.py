"""The stretches of the checked file in which turning grad off could stop a gradient. It errs towards yes."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from memlint.analysis.context import Site
from memlint.analysis.events import Call
from memlint.analysis.values import Link, identity, upstream
from memlint.knowledge import hints
from memlint.knowledge.libraries import Kind
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts

_SPEAKS_OF_GRADIENTS = (
    r"backward\w*\(|\.grad\b|\bgrad\(|requires_grad|\.step\(\)"
    r"|\._?(?:fit\w*|\w+_fit|train_\w+|retrain|learn|fine_?tune\w*)\(|\.train\((?!\)|True|False|mode)"
)


class GradNeeds:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[n.Node, bool] = {}

    def lie_in(self, region: n.Node) -> bool:
        if region not in self._known:
            is_traced = bisect_left(self._offsets, region.start) < bisect_left(self._offsets, region.end)
            self._known[region] = is_traced or self._facts.written.mentions(self._telling_words(region), region)
        return self._known[region]

    @cached_property
    def _offsets(self) -> list[int]:
        sites = (each for site in self._sites() for each in site.call_path())
        return sorted(each.node.start for each in sites if each.module is self._facts.module)

    def _sites(self) -> Iterator[Site]:
        facts = self._facts
        for value in facts.fates.differentiated | facts.fates.maybe_differentiated:
            if value in facts.graphs.attached and value.link in (Link.COMPUTED, Link.APPLIED, Link.OPAQUE):
                yield value.site
        yield from (each.site for each in facts.trace.backwards if each.call is not None)
        fed = set(upstream([value for call in facts.steps.forwards for value in call.values], lambda each: each.inputs))
        calls = dict.fromkeys(
            [*facts.trace.applications, *(each for calls in facts.trace.calls.values() for each in calls)]
        )
        yield from (each.site for each in calls if self._may_differentiate_unseen(each, each.result in fed))

    def _may_differentiate_unseen(self, call: Call, makes_model_input: bool) -> bool:
        """Code out of view that is given a model, or makes an input from a batch and its labels, as an attack does."""
        if call.skipped is not None and any(
            hints.suggests(each, hints.DIFFERENTIATING) for each in call.skipped.scope.attributes
        ):
            return True
        if call.result is None or call.result.link not in (Link.APPLIED, Link.OPAQUE) or call.context.forward:
            return False
        is_known = call.receiver is not None and self._facts.graphs.roles.of(call) is not Kind.UNKNOWN
        if is_known or call.name.startswith(("torch.", "numpy.")):
            return False
        return (
            any(identity(each).kind is Kind.MODULE for each in call.values)
            or hints.suggests(call.method or call.name, hints.NEEDS_GRAD)
            or (makes_model_input and call.result.link is Link.APPLIED and len(call.arguments) > 1)
        )

    def _telling_words(self, region: n.Node) -> str:
        """Also the names of the file's functions that differentiate, for the branches that no run takes."""
        module = self._facts.module
        function = region if isinstance(region, n.Function) else module.scope_at(region).definition
        shadowed = {each.name for each in function.parameters} if isinstance(function, n.Function) else set()
        differentiating = [
            each for each in module.functions if not each.scope.attributes.isdisjoint({"backward", "grad"})
        ]
        names = sorted({each.name.name for each in differentiating if each.owner is None} - shadowed)
        return "|".join([_SPEAKS_OF_GRADIENTS, *(rf"(?<![.\w]){re.escape(name)}\b" for name in names)])
