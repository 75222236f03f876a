"""Which loops are training steps, and which run a model over data."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from itertools import takewhile

from memlint.analysis import hints
from memlint.analysis.context import Context, Frame, Grad, Loop, Repetition, Site
from memlint.analysis.events import Call, Event, Trace
from memlint.analysis.facts.roles import Roles
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Carried,
    Comparison,
    Constant,
    Container,
    Link,
    Value,
    birth,
    given_name,
    identities,
    identity,
    literal,
    nearby,
    options,
    owners,
    plain,
)
from memlint.models.schema import Kind
from memlint.source import nodes as n

_FEW_PASSES = 5


class LoopKind(Enum):
    """The values are the evidence."""

    FEW = "a few passes"
    TRAINING_STEPS = "training steps: each pass calls `backward`, an optimizer's `step` or `zero_grad`"
    EPOCHS = "epochs: a loop inside it trains"
    BATCHES = "batches: each pass draws new data"
    COUNTED = "time steps or rounds: it only counts"
    UNKNOWN = "nothing shows what it goes over"


class Loops:
    def __init__(self, trace: Trace, roles: Roles) -> None:
        self._trace = trace
        self._roles = roles
        self._batch_loops: dict[Loop, bool] = {}
        self._feeding: dict[Loop, bool] = {}

    @cached_property
    def forwards(self) -> list[Call]:
        """Calls of a model from outside any model."""
        calls = [each for each in self._trace.applications if each.context.forward is None]
        return [each for each in calls if self._roles.of(each) is Kind.MODULE]

    @cached_property
    def forwards_of(self) -> dict[Value, list[Call]]:
        """By the model's identity."""
        found: dict[Value, list[Call]] = {}
        for call in self.forwards:
            assert call.receiver is not None
            found.setdefault(identity(call.receiver), []).append(call)
        return found

    @cached_property
    def without_grad(self) -> dict[tuple[Frame, str], list[Call]]:
        """Calls of objects under both a branch and `no_grad`, by their function and what they call."""
        found: dict[tuple[Frame, str], list[Call]] = {}
        for call in self._trace.applications:
            if call.context.grad is Grad.OFF and call.context.branch is not None:
                found.setdefault((call.context.frame, callee_text(call)), []).append(call)
        return found

    @cached_property
    def retried_with_grad(self) -> set[Value]:
        """Models that an `except` clause calls, after its `try` has done so without grad."""
        calls = [each for each in self._trace.applications if each.receiver is not None]
        failing = {(each.context.frame, callee_text(each)) for each in calls if each.context.grad is Grad.OFF}
        retries = (each for each in calls if each.context.branch and each.context.branch.is_handler)
        again = (each for each in retries if (each.context.frame, callee_text(each)) in failing)
        return {identity(each.receiver) for each in again if each.receiver and each.context.grad is Grad.ON}

    @cached_property
    def updates(self) -> list[Event]:
        """Backward passes, and what shows one that is out of view."""
        steps = [each for each in self._trace.named("step") if _is_optimizer(each.receiver)]
        passes = [each for each in self._trace.backwards if each.fills_grad]
        return [*passes, *steps, *filter(self._may_begin_a_step, self._trace.named("zero_grad"))]

    def _may_begin_a_step(self, zeroing: Call) -> bool:
        """Not in an evaluation, nor in a loop that only gathers the terms of a backward pass which follows it."""
        trains = any(map(zeroing.context.frame.scope.mentions, ("backward", "step")))
        if is_named_evaluation(zeroing.context) and not trains:
            return False
        loop, backwards = next(written_loops(zeroing.context), None), self._trace.backwards
        if loop is None or self._trace.inside(loop, backwards):
            return True
        later = self._trace.inside(zeroing.context.root, backwards)
        first = bisect_right(later, zeroing.time, key=lambda each: each.time)
        following = (each.context for each in later[first : first + 1])
        is_own = any(each.frame is loop.context.frame and each.loop is loop.context.loop for each in following)
        return not is_own or bool(self._trace.named_inside(loop, "step"))

    def updates_after(self, event: Event) -> bool:
        """An optimizer steps later in the same call, which spoils the graph for any further backward."""
        steps = self._trace.inside(event.context.root, self._trace.named("step"))
        return bool(steps) and steps[-1].time > event.time

    def kind(self, loop: Loop) -> LoopKind:
        if has_few_passes(loop):
            return LoopKind.FEW
        if self.trains(loop):
            return LoopKind.TRAINING_STEPS if self.is_batch_loop(loop) else LoopKind.EPOCHS
        if self.feeds_model(loop) or is_over_loader(loop) or is_called_each_step(loop):
            return LoopKind.BATCHES
        is_counted = loop.iterable is not None and loop.iterable.op is Op.RANGE and not has_stride(loop)
        return LoopKind.COUNTED if is_counted else LoopKind.UNKNOWN

    def forwards_in(self, loop: Loop) -> Sequence[Call]:
        return self._trace.inside(loop, self.forwards)

    def trains(self, loop: Loop) -> bool:
        return loop in self._training

    def runs_model(self, loop: Loop) -> bool:
        return loop in self._forwards_by_loop

    def is_batch_loop(self, loop: Loop) -> bool:
        """Each pass is one step, not a whole epoch."""
        if loop not in self._batch_loops:
            events = (
                self._trace.inside(loop, self.updates) if self.trains(loop) else self._forwards_by_loop.get(loop, ())
            )
            # An epoch may begin or end by clearing the gradients too.
            events = [each for each in events if getattr(each, "method", "") != "zero_grad"] or events
            self._batch_loops[loop] = any(next(repeating(each.context), None) is loop for each in events)
        return self._batch_loops[loop]

    def is_part_of_one_batch(self, loop: Loop) -> bool:
        """It goes over the few parts of one step, such as a GAN's discriminators, inside the loop that draws data."""
        is_counted = loop.iterable is not None and loop.iterable.op is Op.RANGE
        outer = list(written_loops(loop.context))
        if is_counted and any(map(is_over_loader, outer)):
            return True
        is_in_enumeration = any(each.iterable is not None and each.iterable.op is Op.ENUMERATE for each in outer[:1])
        steps = (each for each in outer if is_over_loader(each) or not _is_over_generator(loop))
        is_given_data = any(self._draws_data(each, self._forwards_by_loop.get(loop)) for each in steps)
        return not self.feeds_model(loop) and ((is_counted and is_in_enumeration) or is_given_data)

    def trains_one_model_each_pass(self, loop: Loop) -> bool:
        """It goes over agents or clients: what it draws picks the optimizer."""
        calls = self._trace.named_inside(loop, "step", "zero_grad")
        if any(each.context.loop is loop and _is_picked_by(loop, each.node) for each in calls):
            return True
        optimizers = [each.receiver for each in calls if each.receiver]
        indexed = [
            each
            for each in self._trace.inside(loop, self._trace.indexed)
            if each.index and each.index.context.loop is loop
        ]
        picked = {
            identity(each) for each in indexed if each.index and each.index.op in (Op.ELEMENT, Op.COUNTER, Op.KEY)
        }
        return (
            bool(optimizers)
            and not is_over_loader(loop)
            and all(not picked.isdisjoint(owners(each)) for each in optimizers)
        )

    def feeds_model(self, loop: Loop) -> bool:
        """Each pass gives the same model new data."""
        if loop not in self._feeding:
            is_drawing = loop.repetition is Repetition.WRITTEN and self._draws_data(loop)
            self._feeding[loop] = is_drawing or any(map(self.feeds_model, loop.generators))
        return self._feeding[loop]

    def _draws_data(self, loop: Loop, forwards: list[Call] | None = None) -> bool:
        """For one of these forwards, or else for any in the loop."""
        if loop.iterable is not None and plain(loop.iterable).kind is Kind.LOADER:
            return self.runs_model(loop)
        return any(
            call.receiver is not None
            and not varies_with(call.receiver, loop)
            and not loop.encloses(birth(_collection_of(call.receiver)))
            and any(_is_drawn_in(value, loop) for value in call.values)
            for call in forwards or self._forwards_by_loop.get(loop, [])
        )

    @cached_property
    def _training(self) -> set[Loop]:
        return {loop for event in self.updates for loop in repeating(event.context)}

    @cached_property
    def _forwards_by_loop(self) -> dict[Loop, list[Call]]:
        found: dict[Loop, list[Call]] = {}
        for call in self.forwards:
            for loop in repeating(call.context):
                found.setdefault(loop, []).append(call)
        return found


def callee_text(call: Call) -> str:
    return call.context.frame.module.text(call.node.callee if isinstance(call.node, n.Call) else call.node)


def repeating(context: Context) -> Iterator[Loop]:
    """The loops that may run it any number of times, innermost first."""
    return (each for each in context.loops() if each.repetition not in (Repetition.UNROLLED, Repetition.WORLD))


def written_loops(context: Context) -> Iterator[Loop]:
    return (each for each in context.loops() if each.repetition is Repetition.WRITTEN)


def has_few_passes(loop: Loop) -> bool:
    """`range(5)` at most, as few literal items, or a `break` once the count is that high."""
    if loop.exits_early and _breaks_after_a_few(loop):
        return True
    iterable = loop.iterable
    while iterable is not None and iterable.op is Op.ENUMERATE:
        iterable = iterable.inputs[0]
    if iterable is not None and all(map(_is_a_few_constants, options(iterable) or [iterable])):
        return True
    is_counted = iterable is not None and iterable.op is Op.RANGE and len(iterable.inputs) == 1
    bound = literal(iterable.inputs[0]) if iterable is not None and is_counted else None
    return isinstance(bound, int) and bound <= _FEW_PASSES


def _is_a_few_constants(value: Value) -> bool:
    is_short = isinstance(items := plain(value), Container) and 0 < (items.length or 0) <= _FEW_PASSES
    return is_short and all(isinstance(each, Constant) for each in items.inputs)


def _breaks_after_a_few(loop: Loop) -> bool:
    for condition in loop.breaks_when:
        test = condition.test
        if isinstance(test, Comparison) and test.operator in (">", ">=", "==") and condition.holds:
            count, bound = test.inputs[0], test.inputs[-1]
            most = literal(bound.default or bound)
            is_count = any(each.op is Op.COUNTER and each.context.loop is loop for each in (count, *count.inputs))
            if is_count and isinstance(most, int) and 0 <= most <= _FEW_PASSES:
                return True
    return False


def has_stride(loop: Loop) -> bool:
    """`range(0, total, batch_size)`."""
    return loop.iterable is not None and loop.iterable.op is Op.RANGE and len(loop.iterable.inputs) == 3


def is_in_last_pass(site: Site, loop: Loop) -> bool:
    """It stands in a block that ends by leaving the loop."""
    if not isinstance(loop.node, n.Repeat):
        return False
    site = site.within(loop.context.frame)
    around = takewhile(lambda each: each is not loop.node, site.module.tree.statements_around(site.node.start)[::-1])
    inside = list(around)[::-1] if loop.node.contains(site.node) else []
    for statement in takewhile(lambda each: not isinstance(each, n.Repeat), inside):
        for block in filter(None, statement.blocks()):
            is_around = block[0].start <= site.node.start < block[-1].end
            if is_around and isinstance(block[-1], n.Jump) and block[-1].keyword in ("break", "return"):
                return True
    return False


def is_called_each_step(loop: Loop) -> bool:
    root = loop.context.root
    return loop.repetition is Repetition.ROOT and (root.is_forward or (root.hook is not None and root.hook.is_step))


def training_flag(function: n.Function) -> str | None:
    """The parameter that says whether this call trains."""
    return next((each.name for each in function.parameters if each.name in hints.TRAINING_FLAGS), None)


def is_named_evaluation(context: Context) -> bool:
    """The nearest function on the call path whose name tells says evaluation."""
    for frame in context.frames():
        if hints.suggests(frame.name, hints.TRAINING):
            return False
        if hints.suggests(frame.name, hints.EVALUATION):
            return True
    return False


def varies_with(value: Value, loop: Loop) -> bool:
    """It may be another value in each pass."""
    if _belongs_to_element(value, loop):
        return True
    for each in _ancestry([value], loop):
        if each is loop.element or (isinstance(each, Carried) and each.loop is loop and each.back is not None):
            return True
        if (each.op in (Op.COUNTER, Op.ELEMENT, Op.KEY) and each.context.loop is loop) or _is_field_of_element(
            each, loop
        ):
            return True
        if each.op is Op.LEN and loop.encloses(each.context) and each.inputs[:1] and plain(each.inputs[0]).rest:
            return True
    return False


def _is_field_of_element(value: Value, loop: Loop) -> bool:
    """`batch.x` is one value for all that the iterable holds."""
    if value.op is not Op.PART or not isinstance(value.key, str) or loop.element is None:
        return False
    drawn = nearby([loop.element], lambda each: each.inputs if each.op is Op.TUPLE else ())
    return not {identity(each) for each in drawn if each.op is Op.ELEMENT}.isdisjoint(owners(value))


def _belongs_to_element(value: Value, loop: Loop) -> bool:
    """A loop over a list of agents or models gets the very objects that were put into it, not new values."""
    if loop.element is None:
        return False
    drawn = nearby([loop.element], lambda each: each.inputs if each.op in (Op.TUPLE, Op.MERGE, Op.REST) else ())
    objects = {each for each in drawn if each.kind in (Kind.MODULE, Kind.OBJECT)}
    return bool(objects) and any(owner in objects for each in identities(value) for owner in owners(each))


def _is_drawn_in(value: Value, loop: Loop) -> bool:
    """It comes from the loop's iterable, from `next`, or from a slice that moves with the loop."""
    for each in _ancestry([value], loop):
        if (each.op is Op.ELEMENT and each.context.loop is loop) or _is_field_of_element(each, loop):
            return True
        if each.index is not None and each.index.op is Op.SLICE and varies_with(each.index, loop):
            return True
        if each is loop.element and _is_over_generator(loop) and any(one.index for one in options(each)):  # slices
            return True
        if each.op == "from_numpy" and _is_over_generator(loop) and loop.encloses(each.context):  # frames, say
            return True
        if each.context.loop is loop and _is_next_batch(each):
            return True
    return False


def _ancestry(values: Iterable[Value], loop: Loop) -> Iterator[Value]:
    def sources(value: Value) -> list[Value]:
        if not loop.encloses(value.context) or (isinstance(value, Carried) and value.loop is loop):
            return []
        return [*value.inputs, *(each for each in (value.index, value.rest) if each is not None)]

    return nearby(list(values), sources)


def _collection_of(model: Value) -> Value:
    """An ensemble's member is as old as the ensemble."""
    members = (each for each in owners(model) if each.op is Op.ELEMENT and each.owner is not None)
    found = next((each.owner for each in members if each.owner), model)
    return found.inputs[0] if found.op in (Op.ENUMERATE, Op.ZIP) and found.inputs else found


def _is_over_generator(loop: Loop) -> bool:
    """Such as one that cuts what an epoch has shuffled into batches."""
    source = plain(loop.iterable) if loop.iterable is not None else None
    source = plain(source.inputs[0]) if source is not None and source.op is Op.ENUMERATE else source
    return isinstance(source, Container) and source.shape == "iterator"


def _is_picked_by(loop: Loop, call: n.Node) -> bool:
    """`optimizers[i].step()`, where the loop counts `i`."""
    receiver = call.callee.base if isinstance(call, n.Call) and isinstance(call.callee, n.Attribute) else None
    counter = n.dotted_name(loop.node.target) if isinstance(loop.node, n.Repeat) and loop.node.target else None
    return isinstance(receiver, n.Subscript) and counter is not None and n.dotted_name(receiver.index) == counter


def _is_optimizer(value: Value | None) -> bool:
    return value is not None and any(each.kind is Kind.OPTIMIZER for each in list(owners(value))[:1])


def is_over_loader(loop: Loop) -> bool:
    sources = nearby(
        [loop.iterable] if loop.iterable else [], lambda each: each.inputs if each.op in (Op.ENUMERATE, Op.ZIP) else ()
    )
    return any(
        each.kind is Kind.LOADER or hints.suggests(given_name(each), hints.LOADER) for each in map(plain, sources)
    )


def draws_batches(loop: Loop, forward: Call) -> bool:
    """Each pass gives it another batch: of a loader, from a call that draws one, or cut from something larger."""
    is_cut_up = loop.iterable is not None and any(
        _is_cut_up_data(each) or hints.suggests(given_name(each), hints.BATCHES)
        for each in nearby([loop.iterable], lambda each: each.inputs if each.op in (Op.ENUMERATE, Op.ZIP) else ())
    )
    if is_over_loader(loop) or has_stride(loop) or is_cut_up:
        return any(varies_with(each, loop) for each in forward.values)
    moved = [
        each for each in _ancestry(forward.values, loop) if each.op in ("to", "cuda") and loop.encloses(each.context)
    ]
    is_drawn = any(_is_drawn_in(each, loop) for each in moved) or any(
        _is_field_of_element(each, loop) for each in forward.values
    )
    if is_drawn and loop.iterable is not None and loop.iterable.op is not Op.RANGE:
        return True
    return any(_is_next_batch(each) and each.context.loop is loop for each in _ancestry(forward.values, loop))


def _is_cut_up_data(value: Value) -> bool:
    """Rather than a model's output."""
    if not isinstance(value.node, n.Call) or n.last_name(value.node) not in ("chunk", "split", "tensor_split"):
        return False
    wholes = nearby(value.inputs[-1:] if value.link is Link.APPLIED else value.inputs[:1], lambda each: each.inputs)
    return not any(each.op is Op.CALL for each in wholes)


def _is_next_batch(value: Value) -> bool:
    """It comes from `next(batches)`, or from a function such as `get_batch`."""
    called = [each.node for each in value.site.call_path() if isinstance(each.node, n.Call)][:3]
    is_next = value.op is Op.ELEMENT and bool(called) and called[0] is value.node
    return is_next or any(hints.names_a_draw(n.last_name(each)) for each in called)
