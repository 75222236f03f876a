"""Evidence that flows backwards: what `backward()` is called on has a graph, and so has what it came from."""

from __future__ import annotations

from collections.abc import Sequence

from memlint.analysis import hints
from memlint.analysis.context import Grad, Loop
from memlint.analysis.events import Backward, Trace
from memlint.analysis.facts.roles import Roles, is_frozen
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Carried,
    Choice,
    Container,
    Link,
    Value,
    all_inputs,
    given_name,
    identity,
    nearby,
    upstream,
)
from memlint.models.operations import Effect
from memlint.models.schema import Kind

_LONGEST_CHAIN = 6
_PICK_A_CLASS = ("argmax", "max", "softmax", "topk")
_UNEXPLAINED = frozenset({Op.PARAMETER, Op.UNKNOWN, Op.ELEMENT})
_MAY_BE_TENSOR = (Kind.UNKNOWN, Kind.TENSOR, Kind.CONTAINER)
_COLLECTS_TERMS = frozenset({"add", "cat", "stack", Op.VALUES, Op.SNAPSHOT})


def proven_attached(trace: Trace, roles: Roles) -> list[Value]:
    """Nearest to an objective first. What must be a module or a loss for this to hold is taught to `roles`."""
    proof = _Proof(roles)
    for backward in trace.backwards:
        proof.start_at(objectives_of(backward))
    scores = class_scores(trace)
    stripped = [each.inputs[0] for each in scores if each.op is Op.DATA]
    for value in (*trace.detached, *stripped, *filter(_is_result_on_device, scores)):
        proof.suspect_model_behind(value)
    return list(proof.proven)


def class_scores(trace: Trace) -> list[Value]:
    found = [each.receiver or each.argument(0) for name in _PICK_A_CLASS for each in trace.calls.get(name, ())]
    return [each for each in found if each is not None]


def objectives_of(backward: Backward) -> list[Value]:
    """Of `a.backward(b)`, it is `b` unless `a` was computed."""
    return [each for each in backward.objectives[:1] if each.kind in _MAY_BE_TENSOR]


class _Proof:
    def __init__(self, roles: Roles) -> None:
        self.proven: dict[Value, None] = {}
        self._roles = roles
        self._hopeless: set[Value] = set()

    def start_at(self, objectives: Sequence[Value]) -> None:
        pending = [(each, True) for each in objectives]
        for value, is_term in pending:
            if value in self.proven or value.kind not in _MAY_BE_TENSOR:
                continue
            if (value.link is Link.CUT and value.op not in _UNEXPLAINED) or value.op in (Op.LATER, Op.MISSING):
                continue
            if value.link is not Link.SAME and value.context.grad is Grad.OFF:
                continue
            self.proven[value] = None
            is_term = is_term and value.effect is not Effect.LOSS
            causes = self._causes(value, is_term)
            stays_a_term = is_term and (value.effect is not Effect.REDUCE)
            pending += [(each, stays_a_term or each.op in _COLLECTS_TERMS - {"add"}) for each in causes]

    def suspect_model_behind(self, detached: Value) -> None:
        """What the author bothers to detach has a graph, so an argument that is called to make it is a model.

        The same goes for class scores that are made from a batch on the device.
        """
        for _ in range(_LONGEST_CHAIN):
            call = detached.call
            if detached.link is Link.APPLIED and call is not None and call.receiver is not None:
                if call.values and identity(call.receiver).op is Op.PARAMETER and not self._may_record(call.values[0]):
                    self._roles.suspect(call)
                return
            causes = [] if detached.link is Link.CUT else [each for each in detached.inputs if self._may_record(each)]
            if len(causes) != 1:
                return
            detached = causes[0]

    def _causes(self, value: Value, is_term: bool) -> Sequence[Value]:
        """The inputs that must have a graph if this has one. Each term of an objective is taken to have one."""
        if value.link is Link.PART:
            return [each for each in value.inputs if each.link is not Link.CUT and self._may_record(each)]
        if value.link is Link.APPLIED:
            return self._causes_of_application(value)
        if value.link in (Link.OPAQUE, Link.CUT):
            return ()
        if value.effect is Effect.LOSS:
            operands = [each for each in value.inputs[:2] if self._may_record(each)]
            if len(operands) == 2 and _is_of_a_frozen_model(operands[0]):  # either may be the target
                return () if _is_of_a_frozen_model(operands[1]) else operands[1:]
            return [each for each in operands if each is value.inputs[0]][:1]
        inputs = all_inputs(value)
        possible = [each for each in inputs if self._may_record(each)]
        if value.op == "div" and possible == list(inputs[1:]):
            return ()  # a divisor is a count, so the graph comes from out of view
        if not possible and len(tensors := [each for each in inputs if each.kind is not Kind.PLAIN]) == 1:
            return tensors if is_term else ()
        if value.op == "mul" and len(possible) > 1 and (loop := value.context.loop) is not None:
            possible = [each for each in possible if _is_made_by_a_call_in(each, loop)]  # the other is a weight
        if value.op == "mul" and len(possible) > 1 and is_term:
            possible = [each for each in possible if each.link is Link.APPLIED and len(each.inputs) > 1]
        takes_all = isinstance(value, Choice | Carried | Container) or value.op in (*_COLLECTS_TERMS, "sub")
        return possible if len(possible) == 1 or (takes_all and is_term) else ()

    def _causes_of_application(self, value: Value) -> Sequence[Value]:
        call = value.call
        assert call is not None and call.receiver is not None
        role = self._roles.of(call)
        first = [each for each in call.values[:1] if self._may_record(each)]
        if role is Kind.UNKNOWN and identity(call.receiver).kind is Kind.UNKNOWN:
            takes_an_output = len(call.values) > 1 and any(map(_is_called_object, _near(first)))
            is_transform = bool(first) and hints.suggests(given_name(identity(call.receiver)), hints.AUGMENTING)
            role = Kind.LOSS if takes_an_output else Kind.LAYER if is_transform else Kind.MODULE
        is_no_forward = hints.suggests(call.method, hints.SETTING_UP) or hints.names_a_draw(call.method)
        if role is not Kind.UNKNOWN and not is_no_forward:
            self._roles.learn(call, role)
        return first if role in (Kind.LOSS, Kind.LAYER) else ()

    def _may_record(self, value: Value) -> bool:
        seen = []
        for each in upstream([value], self._open_inputs):
            is_call = each.link is Link.APPLIED or (each.link is Link.OPAQUE and each.op is Op.CALL)
            if (
                each.requires_grad
                or each.op in (Op.ACTIVATION, Op.HOOKED)
                or (is_call and each.context.grad is not Grad.OFF)
            ):
                return True
            seen.append(each)
        self._hopeless.update(seen)
        return False

    def _open_inputs(self, value: Value) -> Sequence[Value]:
        if value in self._hopeless:
            return ()
        is_closed = value.link is Link.CUT or (value.link is not Link.SAME and value.context.grad is Grad.OFF)
        inputs = () if is_closed else value.inputs
        return [*inputs, value.rest] if value.rest else inputs


def _is_of_a_frozen_model(value: Value) -> bool:
    call = value.call if value.link is Link.APPLIED else None
    return call is not None and call.receiver is not None and is_frozen(call.receiver)


def _is_made_by_a_call_in(value: Value, loop: Loop) -> bool:
    made = nearby(
        [value], lambda each: each.inputs if loop.encloses(each.context) and each.link is not Link.CUT else ()
    )
    return any(each.requires_grad or (each.op is Op.CALL and loop.encloses(each.context)) for each in made)


def _near(values: Sequence[Value]) -> list[Value]:
    return list(upstream(values, lambda each: () if each.link in (Link.APPLIED, Link.CUT) else each.inputs[:2]))


def _is_called_object(value: Value) -> bool:
    """The result of `model(x)`, rather than of `source.next_batch()`."""
    return value.link is Link.APPLIED and value.call is not None and bool(value.call.values)


def _is_result_on_device(value: Value) -> bool:
    return value.link is Link.APPLIED and any(each.op in ("to", "cuda") for each in value.inputs)
