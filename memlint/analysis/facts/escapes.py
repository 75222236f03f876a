"""What becomes of a value: it is differentiated, or goes where we cannot follow it, or neither."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from memlint.analysis import hints
from memlint.analysis.context import Grad
from memlint.analysis.events import Backward, Call, Event, Trace
from memlint.analysis.facts.roles import Roles, possible_forwards
from memlint.analysis.index.queries import Index
from memlint.analysis.ops import Op
from memlint.analysis.values import Instance, Link, Value, all_inputs, birth, identity, options, owners, plain, upstream
from memlint.models import operations, torch_names
from memlint.models.operations import Effect
from memlint.models.schema import NO_MODEL, Kind
from memlint.source import nodes as n

_HOLDS_NO_GRAPH = (Kind.MODULE, Kind.PLAIN, Kind.ARRAY, Kind.LOADER, Kind.OPTIMIZER)


class Escapes:
    """Each set errs on the large side, as being in one is a reason for silence."""

    def __init__(self, trace: Trace, roles: Roles, index: Index) -> None:
        self._trace, self._roles, self._index = trace, roles, index

    @cached_property
    def differentiated(self) -> set[Value]:
        return reach(each for backward in self._trace.backwards for each in backward.objectives)

    @cached_property
    def maybe_differentiated(self) -> set[Value]:
        """Handed to code out of view whose name or text suggests that it differentiates, or watched for a gradient."""
        optimizing = [each for each in self._opaque_calls if any(value.kind is Kind.OPTIMIZER for value in each.values)]
        calls = optimizing + [each for each in self._unknown_calls if self._may_differentiate(each)]
        calls += [each for each in self._trace.applications if not each.followed and _may_take_gradient(each)]
        given = [value for call in calls for value in call.values]
        watched = [call.receiver for name in torch_names.RAISE_WITHOUT_GRAPH for call in self._trace.named(name)]
        return reach([*(each.value for each in self._trace.escapes), *given, *filter(None, watched)])

    @cached_property
    def with_grad_read(self) -> set[Value]:
        """The `.grad` of it, or of a part of it, is read."""
        read = [each.value for each in self._trace.grad_reads]
        return set(upstream(read, lambda each: all_inputs(each) if each.link in (Link.PART, Link.SAME) else ()))

    @cached_property
    def returned(self) -> set[Value]:
        return reach(each.value for each in self._trace.returns if _counts(each))

    @cached_property
    def handed_on(self) -> set[Value]:
        """Given to code out of view."""
        given = [each.value for each in self._trace.handed_on]
        given += [value for call in self._unknown_calls for value in call.values]
        of_unknown_libraries = (each for each in self._opaque_calls if each.name and each.model is NO_MODEL)
        given += [value for call in of_unknown_libraries for value in call.arguments[:1] if value.effect is Effect.LOSS]
        return reach(given)

    @cached_property
    def stored(self) -> set[Value]:
        """Left in an object that code out of view can read."""
        writes = [*self._trace.attribute_writes, *self._trace.inserts]
        return reach(each.value for each in writes if _counts(each) and _is_shared(each.holder))

    @cached_property
    def wanted_on_device(self) -> set[Value]:
        """It goes into a model without a move, or into a result that other methods of an object compute with."""
        computed = [each.value for each in self._trace.attribute_writes if each.value.link is Link.COMPUTED]
        models = [each for each in self._trace.applications if self._roles.of(each) is Kind.MODULE]
        ends = [*computed, *(value for call in models for value in call.values)]
        return set(upstream(ends, lambda each: () if each.op in ("to", "cuda", "cpu") else open_inputs(each)))

    @cached_property
    def recorded(self) -> set[Value]:
        """Put into a field of an element of some collection, as a rollout buffer is filled."""
        writes = [
            each for each in self._trace.attribute_writes if isinstance(getattr(each.node, "base", None), n.Subscript)
        ]
        return reach(each.value for each in writes)

    @cached_property
    def differentiated_nodes(self) -> set[n.Node]:
        """Operations and insertions whose result is differentiated, for some caller."""
        inserts = {each.node for each in self._trace.inserts if each.holder in self.differentiated}
        return inserts | {each.node for each in self.differentiated}

    @cached_property
    def used_as_tensors(self) -> set[Value]:
        """A tensor's method or a function of torch is applied to it, or to a part of it."""
        made = (each for values in (self._trace.values, self._trace.cut_values) for each in values)
        calls = (each for each in made if each.call is not None and each.effect is not None)
        used = [each for value in calls if value.op not in operations.ALSO_OF_ARRAYS for each in value.inputs[:1]]

        def wholes(value: Value) -> Sequence[Value]:
            return all_inputs(value) if value.link in (Link.PART, Link.SAME) or value.op is Op.DATA else ()

        return set(upstream(used, wholes))

    def backwards_through(self, value: Value) -> list[Backward]:
        """The first and the last backward pass that reach it."""
        return list(dict.fromkeys(each[value] for each in self._passes_by_value if value in each))

    @cached_property
    def _passes_by_value(self) -> tuple[dict[Value, Backward], dict[Value, Backward]]:
        return _first_to_reach(self._trace.backwards), _first_to_reach(self._trace.backwards[::-1])

    def may_be_differentiated(self, value: Value) -> bool:
        return value in self.differentiated or value in self.maybe_differentiated

    def leaves_view(self, value: Value) -> bool:
        return value in self.returned or value in self.handed_on or value in self.stored

    def _may_differentiate(self, call: Call) -> bool:
        """By its name or its namesakes in the project, or because it is also given the optimizer."""
        is_given_optimizer = any(each.kind is Kind.OPTIMIZER or identity(each) in self._zeroed for each in call.values)
        is_given_optimizer |= call.method == "step" and _comes_with_an_optimizer(call.receiver)
        is_reverse_process = call.method == "backward" and call.eval_call is not None  # as a diffusion model's
        if is_given_optimizer or (hints.suggests(call.method, hints.DIFFERENTIATING) and not is_reverse_process):
            return True
        is_given_records = any(each.kind is Kind.CONTAINER for value in call.values for each in options(value))
        return bool(call.method) and is_given_records and self._index.may_train(call.method)

    @cached_property
    def _zeroed(self) -> set[Value]:
        return {identity(each.receiver) for each in self._trace.named("zero_grad") if each.receiver}

    @cached_property
    def _opaque_calls(self) -> list[Call]:
        calls = (each for named in self._trace.calls.values() for each in named)
        return [each for each in calls if each.result and each.result.link is Link.OPAQUE]

    @cached_property
    def _unknown_calls(self) -> list[Call]:
        calls = [each for each in self._trace.applications if self._roles.of(each) is Kind.UNKNOWN]
        return [each for each in calls if each.context.forward is None]


def reach(values: Iterable[Value]) -> set[Value]:
    return set(upstream(list(values), open_inputs))


def _comes_with_an_optimizer(value: Value | None) -> bool:
    """As the differentiable one of an inner loop does, whose `step` is given the loss."""
    return value is not None and any(each.kind is Kind.OPTIMIZER for each in owners(value))


def _may_take_gradient(call: Call) -> bool:
    """One of the classes that the module may have calls something in its `forward` that is named for a gradient."""
    methods = possible_forwards(call)
    called = {n.last_name(each) for method in methods for each in method.scope.calls}
    return any(hints.suggests(each, hints.DIFFERENTIATING) for each in called - {"no_grad", "set_grad_enabled"})


def _first_to_reach(backwards: list[Backward]) -> dict[Value, Backward]:
    found: dict[Value, Backward] = {}
    for backward in backwards:
        for value in list(upstream(backward.objectives, lambda each: () if each in found else open_inputs(each))):
            found.setdefault(value, backward)
    return found


def open_inputs(value: Value) -> Sequence[Value]:
    """The inputs that a gradient could flow back to."""
    is_cut = value.link is Link.CUT or value.kind in _HOLDS_NO_GRAPH
    is_cut = is_cut or (value.link in (Link.COMPUTED, Link.APPLIED) and value.context.grad is Grad.OFF)
    inputs = () if is_cut else value.inputs
    if value.cells and not value.inputs and value.kind in (Kind.OBJECT, Kind.UNKNOWN) and not _is_typical(value):
        inputs = [cell.value for cell in value.cells.values() if cell.writes]
    return [*inputs, value.rest] if value.rest else inputs


def _counts(event: Event) -> bool:
    return event.context.root.counts


def _is_typical(value: Value) -> bool:
    return isinstance(value, Instance) and value.call is None


def _is_shared(holder: Value) -> bool:
    """It is older than the function that is being run without its callers, or was handed to it."""
    holder = identity(holder)
    for _ in range(8):
        if _is_typical(holder) or holder.op in (Op.PARAMETER, Op.UNKNOWN) or holder.link in (Link.OPAQUE, Link.APPLIED):
            return True
        if holder.owner is None:
            break
        holder = plain(holder.owner)
    return birth(holder).root.function is None and not birth(holder).root.counts
