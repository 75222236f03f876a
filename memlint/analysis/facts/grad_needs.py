"""The stretches of the checked file in which turning grad off could stop a gradient. It errs towards yes."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from memlint.analysis import hints
from memlint.analysis.context import Frame, Root, Site
from memlint.analysis.events import Call
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.escapes import reach
from memlint.analysis.syntax import nodes_in
from memlint.analysis.values import Link, given_name, identity, upstream
from memlint.models.schema import Kind
from memlint.source import nodes as n

_ATTACKS_OR_EXPLAINS = hints.NEEDS_GRAD - hints.DIFFERENTIATING - {"adv", "adversarial", "attribute", "cam"}
_TRAINING_METHOD = re.compile(r"_?(fit\w*|\w+_fit|train_\w+|retrain|learn|fine_?tune\w*)")


class GradNeeds:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._known: dict[n.Node, bool] = {}

    def lie_in(self, region: n.Node) -> bool:
        if region not in self._known:
            is_traced = bisect_left(self._offsets, region.start) < bisect_left(self._offsets, region.end)
            self._known[region] = is_traced or self._is_written_in(region)
        return self._known[region]

    def may_lie_out_of_view(self, frame: Frame) -> bool:
        """The call runs a method that was not resolved, and one of the project's of that name differentiates."""
        calls = self._flow.trace.inside(frame.start.root, self._flow.trace.applications) if frame.start else ()
        return any(each.context.frame is frame and self._may_be_one_that_trains(each) for each in calls)

    def _may_be_one_that_trains(self, call: Call) -> bool:
        if not call.method or call.followed or not call.values or call.method in ("forward", "__call__"):
            return False
        return self._flow.index.may_train(call.method)

    def has_unreached_backward(self, scope: n.Scope) -> bool:
        """True if a branch that no caller in view takes may differentiate what the function computes."""
        calls = scope.calls if "backward" in scope.attributes else ()
        return any(n.last_name(each) == "backward" and each not in self._reached for each in calls)

    @cached_property
    def sites_that_train(self) -> set[Site]:
        """The calls that lead to a forward that is differentiated."""
        used = [each for each in self._flow.autograd.sources if each in self._flow.escapes.differentiated]
        return {site for each in used for site in each.site.call_path()}

    @cached_property
    def nodes_that_train(self) -> set[n.Node]:
        """The same, for any caller."""
        return {each.node for each in self.sites_that_train}

    @cached_property
    def _reached(self) -> set[n.Node]:
        return {each.node for each in self._flow.trace.backwards}

    @cached_property
    def _offsets(self) -> list[int]:
        sites = (each for site in self._sites() for each in site.call_path())
        return sorted(each.node.start for each in sites if each.module is self._flow.module)

    def _sites(self) -> Iterator[Site]:
        flow = self._flow
        for value in flow.escapes.differentiated | flow.escapes.maybe_differentiated:
            if value in flow.autograd.attached and value.link in (Link.COMPUTED, Link.APPLIED, Link.OPAQUE):
                yield value.site
        yield from (each.site for each in flow.trace.backwards if each.call is not None)
        objectives = (each.value for each in flow.trace.returns if _returns_a_training_loss(each.context.root))
        yield from (each.site for each in reach(objectives) if each in flow.autograd.sources)
        fed = set(upstream([value for call in flow.loops.forwards for value in call.values], lambda each: each.inputs))
        calls = dict.fromkeys([*flow.trace.applications, *flow.trace.named(*flow.trace.calls)])
        yield from (each.site for each in calls if self._may_differentiate_unseen(each, each.result in fed))

    def _may_differentiate_unseen(self, call: Call, makes_model_input: bool) -> bool:
        """Code out of view that is given a model, or makes an input from a batch and its labels, as an attack does."""
        attributes = call.skipped.scope.attributes if call.skipped is not None else ()
        if any(hints.suggests(each, hints.DIFFERENTIATING) for each in attributes):
            return True
        if call.result is None or call.result.link not in (Link.APPLIED, Link.OPAQUE) or call.context.forward:
            return False
        if self._may_be_one_that_trains(call):
            return True
        is_known = call.receiver is not None and self._flow.roles.of(call) is not Kind.UNKNOWN
        if is_known or call.name.startswith(("torch.", "numpy.")):
            return False
        name = call.method or call.name or (call.receiver and given_name(identity(call.receiver)))
        may_get_labels = len(call.arguments) > 1 or bool(call.spread)
        return (
            any(identity(each).kind is Kind.MODULE for each in call.values)
            or hints.suggests(name, hints.NEEDS_GRAD)
            or (makes_model_input and call.result.link is Link.APPLIED and may_get_labels)
        )

    def _is_written_in(self, region: n.Node) -> bool:
        """For the branches that no run takes."""
        module = self._flow.module
        function = region if isinstance(region, n.Function) else module.scope_at(region).definition
        shadowed = {each.name for each in function.parameters} if isinstance(function, n.Function) else set()
        return any(
            _speaks_of_gradients(each)
            or (isinstance(each, n.Name) and each.name in self._differentiating and each.name not in shadowed)
            for each in nodes_in(module, region)
        )

    @cached_property
    def _differentiating(self) -> set[str]:
        functions = [each for each in self._flow.module.functions if each.owner is None]
        return {each.name.name for each in functions if not each.scope.attributes.isdisjoint({"backward", "grad"})}


def _returns_a_training_loss(root: Root) -> bool:
    name = root.function.name.name if root.function else ""
    return hints.suggests(name, hints.TRAINING) and hints.suggests(name, hints.LOSS)


def _speaks_of_gradients(node: n.Node) -> bool:
    if isinstance(node, n.Attribute | n.Argument):
        word = node.name if isinstance(node, n.Attribute) else node.keyword or ""
        return "requires_grad" in word or (word == "grad" and isinstance(node, n.Attribute))
    if not isinstance(node, n.Call):
        return False
    name, first = n.last_name(node), next(iter(node.arguments), None)
    if "backward" in name or "requires_grad" in name or name == "grad":
        return True
    key = node.callee.index if isinstance(node.callee, n.Subscript) else None
    if node.arguments and hints.suggests(key.value if isinstance(key, n.Literal) else name, _ATTACKS_OR_EXPLAINS):
        return True
    sets_mode = (
        first is None or isinstance(first.value, n.Literal) or "mode" in (first.keyword, n.last_name(first.value))
    )
    is_training = (name == "step" and first is None) or (name == "train" and not sets_mode)
    return isinstance(node.callee, n.Attribute) and (is_training or _TRAINING_METHOD.fullmatch(name) is not None)
