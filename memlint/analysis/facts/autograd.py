"""Which values carry an autograd graph, and where that graph was recorded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from memlint.analysis import hints
from memlint.analysis.context import Grad, Loop, Site
from memlint.analysis.events import Call, Trace
from memlint.analysis.facts.evidence import class_scores, proven_attached
from memlint.analysis.facts.roles import Roles, is_frozen
from memlint.analysis.facts.weights import only_augments
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    ANY_ITEM,
    Carried,
    Choice,
    Instance,
    Item,
    Link,
    Value,
    all_inputs,
    identities,
    identity,
    key_name,
    literal,
    nearby,
    options,
    plain,
    upstream,
)
from memlint.models import operations
from memlint.models.operations import Effect
from memlint.models.schema import Kind, Tag

_GIVEN_ATTACHED = (Op.ACTIVATION, Op.HOOKED)
_PLAIN_NETWORKS = ("torch.nn.", "torchvision.models.", "timm.")
_CUTTING_WORDS = ("detach", "data", "item", "numpy", "no_grad", "tolist")


class Autograd:
    def __init__(self, trace: Trace, roles: Roles) -> None:
        self._roles = roles
        self.attached: set[Value] = set()
        self.sources: set[Value] = set()
        """Where a graph starts."""
        self._trace = trace
        self._proven = dict.fromkeys(proven_attached(trace, roles))
        self._spread(without=set())
        if refuted := self._refuted():
            self._spread(without=refuted)

    @cached_property
    def users(self) -> dict[Value, list[Value]]:
        found = defaultdict(list)
        for value in self._trace.values:
            for each in value.inputs:
                found[each].append(value)
            if value.rest is not None:
                found[value.rest].append(value)
        return found

    @cached_property
    def cutting_users(self) -> dict[Value, list[Value]]:
        """Those that take no graph over, such as comparisons."""
        found = defaultdict(list)
        for value in self._trace.cut_values:
            for each in value.inputs:
                found[each].append(value)
        return found

    def has_graph(self, value: Value) -> bool:
        return value in self.attached

    def started_by(self, forward: Call) -> list[Value]:
        """The values in a call of a model that start a graph."""
        return self._started.get(forward, [])

    @cached_property
    def _started(self) -> dict[Call, list[Value]]:
        # Where a setting picks one of several backbones and some are frozen, it may well pick a frozen one.
        inner = [
            each for each in self._trace.applications if each.context.forward and isinstance(each.receiver, Instance)
        ]
        frozen = {(each.node, each.context.forward) for each in inner if each.result not in self.sources}
        found: dict[Call, list[Value]] = {}
        for value in (each for each in self._trace.values if each.link is Link.APPLIED and each in self.sources):
            call = value.context.forward or value.call
            if call is not None and value.context.grad is Grad.ON and (value.node, value.context.forward) not in frozen:
                found.setdefault(call, []).append(value)
        return found

    @cached_property
    def requested(self) -> set[Value]:
        """The tensors that are made to require a gradient."""
        return {each.value for each in self._trace.grad_requests}

    def is_scored(self, call: Call) -> bool:
        """A class is picked from its result."""
        return call in self._scored

    @cached_property
    def _scored(self) -> set[Call | None]:
        def whole(value: Value) -> Sequence[Value]:
            return value.inputs[:1] if value.op in (Op.PART, Op.DATA, "detach", "cpu") else ()

        return {each.call for each in upstream(class_scores(self._trace), whole) if each.link is Link.APPLIED}

    def parents(self, value: Value) -> list[Value]:
        """The inputs whose graphs it holds."""
        inputs = all_inputs(value)
        return [each for each in inputs if each in self.attached and self._takes_graph_of(value, each)]

    def recorded_in(self, value: Value, loop: Loop) -> Value | None:
        """Where one pass of the loop starts the graph that `value` holds: a forward call, if there is one."""

        def fresh_parents(each: Value) -> list[Value]:
            return [] if isinstance(each, Carried) and each.loop is loop else self.parents(each)

        found = [
            each
            for each in nearby([value], lambda each: fresh_parents(each) if _is_fresh(each, loop) else ())
            if loop.encloses(each.context) and (each.link in (Link.COMPUTED, Link.APPLIED) or each in self.sources)
            and not (each.requires_grad and each.link is not Link.COMPUTED)
        ]  # fmt: skip
        return next((each for each in found if each in self.sources), found[-1] if found else None)

    def _spread(self, without: set[Value]) -> None:
        self.attached, self.sources = set(), set()
        self._spread_from(each for each in self._trace.values if each not in without and self._starts_a_graph(each))
        for value in reversed(self._proven):
            self._spread_from([value])

    def _refuted(self) -> set[Value]:
        """`.numpy()` raises on a tensor with a graph, so what leads there records none, for a reason out of view."""
        calls = [each for each in self._trace.named("numpy") if not each.values]
        tensors = [each for each in self._trace.made_arrays if plain(each).kind is not Kind.CONTAINER]
        converted = list(filter(None, [*(call.receiver for call in calls), *tensors]))

        def sure_parents(value: Value) -> list[Value]:
            is_avoidable = isinstance(value, Choice) and not self.attached.issuperset(value.inputs)
            call = value.call if value.link is Link.APPLIED and value.context.forward is None else None
            is_guessed = call is not None and self._roles.of(call) is Kind.UNKNOWN  # a metric, which may detach
            return [] if is_avoidable or is_guessed else self.parents(value)

        sure = upstream([each for each in converted if each in self.attached], sure_parents)
        likely = self.sources.intersection(upstream(converted, _wholes))
        return {*self.sources.intersection(sure), *filter(self._shows_no_graph, likely)} - self._proven.keys()

    def _shows_no_graph(self, output: Value) -> bool:
        """A part that becomes an array may be the indices beside the scores. Then the scores are used as such."""
        later = list(nearby([output], lambda each: self.users.get(each, ())))
        cuts = (user for each in later for user in self.cutting_users.get(each, ()))
        is_cut = any(each.op in (Op.DATA, Op.MASK, "detach", "item") or each.effect is Effect.INDICES for each in cuts)
        return not is_cut and self.used_as_scores.isdisjoint(later)

    def _spread_from(self, sources: Iterable[Value]) -> None:
        pending = [each for each in sources if each not in self.attached and not each.is_detached_in_place]
        self.sources.update(pending)
        self.attached.update(pending)
        for value in pending:
            for user in self.users.get(value, ()):
                if user not in self.attached and self._takes_graph_of(user, value):
                    self.attached.add(user)
                    pending.append(user)

    def _starts_a_graph(self, value: Value) -> bool:
        if value.requires_grad:
            return not is_frozen(value)
        if value.link is not Link.APPLIED:
            return value.op in _GIVEN_ATTACHED
        call = value.call
        assert call is not None and call.receiver is not None
        if value.context.grad is not Grad.ON or self._roles.of(call) is not Kind.MODULE:
            return False
        if literal(call.keywords.get("no_grad")) is True or (value.context.forward or call).is_frozen:
            return False
        outermost = value.context.forward
        whole = outermost.receiver if outermost else None
        if whole and (is_frozen(whole, call.context) or only_augments(whole)):
            return False
        return not is_frozen(call.receiver, call.context)

    def _takes_graph_of(self, value: Value, source: Value) -> bool:
        if value.is_detached_in_place:
            return False
        if source is value.rest:
            return True
        if value.link is Link.SAME:
            return value.op is not Op.CHOICE or not _is_cut_on_another_path(source, value.inputs)
        if value.link is Link.PART:
            return self._is_attached_part(value, source)
        if value.link is Link.CUT or value.context.grad is not Grad.ON:
            return False
        if value.link is Link.COMPUTED or value in self._proven:
            return True
        call = value.call
        if call is None or Tag.REPORTS in call.model.tags:
            return False
        if value.link is Link.APPLIED and self._roles.of(call) is not Kind.UNKNOWN:
            return any(source is each for each in call.values)
        if value.link is Link.APPLIED and self._roles.may_cut_graph(call):
            return False
        if value.context.forward is not None:
            return _keeps_graph_in_forward(call)
        return value.link is Link.APPLIED and self._is_presumed_criterion(call, source)

    def _is_presumed_criterion(self, call: Call, output: Value) -> bool:
        """The one function that was handed in to be called on an output and a target."""

        def is_candidate(each: Call | None) -> bool:
            is_handed_in = each is not None and each.receiver is not None and identity(each.receiver).op is Op.PARAMETER
            return is_handed_in and each is not None and len(each.arguments) >= 2 and each.arguments[0] is output

        rivals = {identity(each.call.receiver) for each in self.users[output] if is_candidate(each.call)}  # type: ignore[union-attr,arg-type]
        return is_candidate(call) and len(rivals) == 1 and not hints.suggests(call.method, hints.NOT_A_MODEL)

    def _is_attached_part(self, part: Value, whole: Value) -> bool:
        """A model may return anything beside its outputs, so a part needs some evidence of its own."""
        key = key_name(part)
        if part in self._proven or part in self.used_as_scores or _output_slot(part) in self._proven_slots:
            return True
        is_position = isinstance(part.key, Item) and not isinstance(key, str)
        if is_position and (_holds_only_activations(whole) or not any(map(_has_unknown_parts, options(whole)))):
            return True
        if isinstance(key, str):
            return key in operations.ATTACHED_OUTPUT_FIELDS or (
                hints.suggests(key, hints.ATTACHED_OUTPUT) and self._has_no_other_objective(whole)
            )
        if part.key == ANY_ITEM:
            return whole in self.used_as_scores  # it is a tensor
        return (key == 0 and self._has_no_other_objective(whole)) or _is_recurrent(whole)

    @cached_property
    def _proven_slots(self) -> set[tuple[Value, Hashable] | None]:
        return set(map(_output_slot, self._proven)) - {None}

    def _has_no_other_objective(self, whole: Value) -> bool:
        """Beside the loss that is backpropagated, a model tends to return numbers for the log."""
        return not any(cell.value in self._proven for cell in (whole.cells or {}).values())

    @cached_property
    def used_as_scores(self) -> set[Value]:
        names = [name for name in self._trace.calls if name in operations.SCORE_OPERATIONS or _is_loss(name)]
        calls = [call for name in names for call in self._trace.calls[name]]
        calls += [each for each in self._trace.applications if self._roles.of(each) is Kind.LOSS]
        scored = [call.receiver if call.method in operations.SCORE_OPERATIONS else call.argument(0) for call in calls]
        return {*upstream([each for each in scored if each is not None], _first_operand), *self._trace.detached}


def forward_site(value: Value) -> Site:
    """Where to point for a graph: at the outermost forward call, not into the model."""
    forward = value.context.forward
    return forward.site if forward is not None and forward.receiver is not None else value.site


def _wholes(value: Value) -> Sequence[Value]:
    """What it is a part, a view or a copy of."""
    if value.link in (Link.PART, Link.SAME):
        return all_inputs(value)
    is_copy = value.link is Link.COMPUTED and value.context.grad is Grad.ON
    return [*value.inputs[: int(is_copy)], *filter(None, [value.rest])]


def _first_operand(value: Value) -> Sequence[Value]:
    """Scores are computed from an output, and the other operands may be masks or weights."""
    if value.op is Op.CHOICE:
        return value.inputs
    return value.inputs[:1] if value.link is Link.COMPUTED and value.effect is Effect.COMPUTE else ()


def _output_slot(part: Value) -> tuple[Value, Hashable] | None:
    """The model, and the place in its result."""
    call = part.inputs[0].call if part.op is Op.PART and part.inputs and part.inputs[0].link is Link.APPLIED else None
    return (identity(call.receiver), part.key) if call is not None and call.receiver is not None else None


def _is_fresh(value: Value, loop: Loop) -> bool:
    return loop.encloses(value.context) or value.op in (Op.REST, Op.PART)


def _is_loss(name: str) -> bool:
    return operations.EFFECTS.get(name) is Effect.LOSS


def _has_unknown_parts(value: Value) -> bool:
    value = identity(value) if value.op in (Op.ELEMENT, Op.INDEX) else value
    return (
        value.link in (Link.APPLIED, Link.OPAQUE, Link.PART, Link.CUT)
        or value.op is Op.ACTIVATION
        or isinstance(value, Choice)
    )


def _holds_only_activations(output: Value) -> bool:
    """A library's plain network returns nothing else, and neither does a field that is named for them."""
    if output.op is Op.PART:
        return hints.suggests(key_name(output), hints.ACTIVATIONS)
    model = output.call.receiver if output.link is Link.APPLIED and output.call and not output.call.method else None
    made_by = identity(model).made_by if model is not None else ""
    return made_by.startswith(_PLAIN_NETWORKS) and ".detection." not in made_by


def _is_recurrent(output: Value) -> bool:
    while output.link is Link.PART:
        output = plain(output.inputs[0])
    call = output.call if output.link is Link.APPLIED else None
    if call is None or call.receiver is None:
        return False
    if any(Tag.RECURRENT in each.model.tags for each in identities(call.receiver)):
        return True
    # Part of what it returns is fed back to it in the next pass.
    returned = [cell.value for cell in (output.cells or {}).values()]
    return any(isinstance(each, Carried) and each.back in returned for each in call.values)


def _keeps_graph_in_forward(call: Call) -> bool:
    """Model code is differentiable, apart from helpers that exist to cut a graph."""
    if call.skipped is not None:
        return not any(map(call.skipped.scope.mentions, _CUTTING_WORDS))
    return not hints.suggests(call.method or call.name, hints.CUTTING)


def _is_cut_on_another_path(option: Value, siblings: Sequence[Value]) -> bool:
    """`if torch.is_tensor(x): x = x.item()` leaves `x` alone only where it is no tensor."""
    for sibling in siblings:
        is_cut = False
        for _ in range(5):
            if sibling is option and is_cut:
                return True
            is_cut = is_cut or (sibling.link is Link.CUT and sibling.op is not Op.MASK)
            if not sibling.inputs:
                break
            sibling = sibling.inputs[0]
    return False
