"""Which models an optimizer holds, and which are surely in none."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from memlint.analysis.events import Call, Trace
from memlint.analysis.facts.roles import Roles
from memlint.analysis.facts.weights import has_weights
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Instance,
    Link,
    Value,
    all_inputs,
    birth,
    identities,
    identity,
    owners,
    upstream,
)
from memlint.models.schema import NO_MODEL, Kind, Tag


class Optimizers:
    def __init__(self, trace: Trace, roles: Roles) -> None:
        self._trace, self._roles = trace, roles

    @cached_property
    def built(self) -> list[Call]:
        calls = [*self._trace.named(*self._trace.calls), *self._trace.constructions]
        return [each for each in calls if each.result is not None and is_optimizer(each.result) and each.values]

    def leaves_out(self, model: Value) -> bool:
        """True if every optimizer in view does without the model, and no code out of view could train or freeze it."""
        wholes = [whole for each in identities(model) for whole in owners(each)]
        builders = [frame.receiver for each in wholes for frame in birth(each).frames() if frame.name == "__init__"]
        if not wholes or not self._may_be_trained.isdisjoint([*wholes, *builders]):
            return False
        if not self._wholes_of_trained.isdisjoint(identities(model)) or self._wraps_what_trains(model):
            return False
        if not all(map(_has_known_weights, self.built)) or not has_weights(wholes[0]):
            return False
        typical = [
            each for each in wholes if isinstance(each, Instance) and each.call is None and each.kind is Kind.MODULE
        ]
        if not self._wholes_of_trained.issuperset(typical) or wholes[0] in typical:
            return False  # its users out of view may give it to an optimizer
        if is_built_in_view(model):
            return True
        # A script's optimizer cannot be seen to hold the argument of a function that ran without that script.
        is_comparable = any(each.context.root.module is birth(wholes[0]).root.module for each in self.built)
        return wholes[0].op is Op.PARAMETER and is_comparable and not self._has_unknown_step

    def _wraps_what_trains(self, model: Value) -> bool:
        """It was built around a network that may be trained, as a loss is around a discriminator."""

        def given(value: Value) -> list[Value]:
            made = (each.call for each in identities(value) if isinstance(each, Instance) and each.call)
            return [argument for call in made for argument in call.values]

        parts = (one for each in upstream(given(model), given) for one in identities(each))
        return any(map(self._may_be_a_trained_network, parts))

    def _may_be_a_trained_network(self, part: Value) -> bool:
        if part.kind is Kind.MODULE or part in self._called:
            return part in self._may_be_trained or not is_built_in_view(part)
        holder = identity(part.owner) if part.kind is Kind.UNKNOWN and part.owner is not None else None
        return holder in self._wholes_of_trained and not isinstance(holder, Instance)

    @cached_property
    def _called(self) -> set[Value]:
        return {one for each in self._trace.applications if each.receiver for one in identities(each.receiver)}

    @cached_property
    def _has_unknown_step(self) -> bool:
        stepping = [each.receiver for each in self._trace.named("step") if each.receiver and not each.values]
        return any(one.kind is Kind.UNKNOWN for each in stepping for one in identities(each))

    @cached_property
    def _may_be_trained(self) -> set[Value]:
        """Models that go, or whose weights go, to an optimizer or out of view, or whose layers or grads are read."""
        trace = self._trace
        calls = [*self.built, *(each for each in trace.named(*trace.calls) if _takes_out_of_view(each))]
        calls += [each for each in trace.applications if self._roles.of(each) is Kind.UNKNOWN]
        calls += [each for each in trace.constructions if _is_unbuilt(each)]
        given = [value for call in calls for value in call.values]
        given += [each.receiver for each in trace.named("modules", "named_modules", "children") if each.receiver]
        given += [each.value for each in (*trace.grad_reads, *trace.handed_on, *trace.escapes)]
        return {one for each in upstream(given, _carried) for one in identities(each)}

    @cached_property
    def _wholes_of_trained(self) -> set[Value]:
        """Models of which a part may be trained."""
        parts = (each for each in self._may_be_trained if each.kind is Kind.MODULE or each.op is Op.WEIGHTS)
        return {whole for each in parts for whole in owners(each)}


def is_optimizer(value: Value) -> bool:
    is_own = isinstance(value, Instance) and any(each.startswith("torch.optim") for each in value.of.outside_bases)
    return value.kind is Kind.OPTIMIZER or is_own


def _carried(value: Value) -> Sequence[Value]:
    """The objects that come along with it. A model's output does not bring the model."""
    if value.op in (Op.WEIGHTS, Op.PART) and value.owner is not None and value.kind is not Kind.MODULE:
        is_weight = value.op is Op.WEIGHTS or value.requires_grad
        return [value.owner] if is_weight else ()
    if value.kind is Kind.MODULE:
        return [*value.inputs, *filter(None, [value.rest])] if not _is_copy(value) else ()
    return all_inputs(value) if value.link in (Link.SAME, Link.OPAQUE) or value.alias is not None else ()


def _is_copy(model: Value) -> bool:
    return model.op is Op.DEEPCOPY or model.made_by.endswith(".from_unet")


def _takes_out_of_view(call: Call) -> bool:
    if (
        call.result is None
        or _is_copy(call.result)
        or Tag.REPORTS in call.model.tags
        or call.model.passes
        or call.model.passes_all
    ):
        return False
    is_unknown = call.model is NO_MODEL and call.result.link is Link.OPAQUE
    return is_unknown or call.result.kind in (Kind.OBJECT, Kind.MODULE) or "clip_grad" in call.name


def _is_unbuilt(construction: Call) -> bool:
    made = construction.result
    return isinstance(made, Instance) and (made.construction is not None or made.of.has_unseen_base)


def is_built_in_view(model: Value) -> bool:
    """Or the model that it is a layer of."""
    whole = next((each for each in owners(model) if each.op not in (Op.PART, Op.INDEX)), model)
    found = [each for each in identities(whole) if not isinstance(each, Choice)]
    made = (Op.LIBRARY, Op.INSTANCE, Op.DEEPCOPY)
    is_layer = whole is not identity(model)
    return bool(found) and all(
        each.call is not None
        and each.op in made
        and each.kind is Kind.MODULE
        and not (is_layer and isinstance(each, Instance))
        for each in found
    )


def _has_known_weights(optimizer: Call) -> bool:
    given = optimizer.argument(0, "params")
    found = list(upstream([given], _carried)) if given is not None else []
    has_weights = any(each.requires_grad for each in found)
    return has_weights and not any(each.op is Op.CALL and identity(each).kind is Kind.UNKNOWN for each in found)
