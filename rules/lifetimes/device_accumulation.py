"""The outputs of all batches pile up on the GPU.

## Why it matters

`no_grad` and `detach` drop the graph, not the tensor. The outputs for a whole data set then stay on the card, and
joining them needs as much again. A small slice pins the whole tensor that it views.

It is a warning where the outputs are images, feature maps or a language model's logits, and a note where their size is
unknown or one is kept in each epoch. What a hook collects counts too, and so do the frames in a replay buffer.

`.cpu()` alone breaks code that later gives the outputs to a model, or combines them with a tensor on the GPU. Where
such a use is in view, the finding marks it.

## Example

```python
@torch.no_grad()
def predict(model, loader):
    model.eval()
    outputs = []
    for x in loader:
        outputs.append(model(x.cuda()))
    return torch.cat(outputs)
```

## Use instead

```python
@torch.no_grad()
def predict(model, loader):
    model.eval()
    outputs = []
    for x in loader:
        outputs.append(model(x.cuda()).cpu())
    return torch.cat(outputs)
```

## When it stays silent

What is kept is on the host, or is labels or class indices.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Place,
    Severity,
    Verdicts,
    quoted,
    rule,
)
from memlint.rulekit.terms import (
    Accumulation,
    Call,
    Carried,
    Choice,
    Container,
    Device,
    Effect,
    Insertion,
    Kind,
    Link,
    Loop,
    LoopKind,
    Op,
    Repetition,
    ReplayBuffers,
    Retention,
    Site,
    Tag,
    Value,
    all_inputs,
    extents,
    given_name,
    has_few_passes,
    has_stride,
    hints,
    identities,
    identity,
    is_called_each_step,
    is_convolutional,
    is_ever_reset,
    is_over_loader,
    key_name,
    literal,
    nearby,
    operations,
    options,
    retention,
    torch_names,
    upstream,
    use_on_device,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_HELP = (
    "call `.cpu()` on each tensor before it is kept, and `.to(device)` wherever it later meets a GPU tensor or model"
)
_HELP_WHERE_NEEDED = (
    "a later step needs the outputs on the GPU: do that step batch by batch, or keep them with `.cpu()` and move "
    "them back there with `.to(device)`"
)
_FROM_ARRAYS = ("from_numpy", "as_tensor", "tensor")
_FEWEST_COSTLY_FRAMES = 5000
_KEEPS_SIZE = (Effect.COMPUTE, Effect.CONVERT, Effect.VIEW, Effect.DETACH, Effect.CONCATENATE)
exempt = Exemptions["Outputs"]()


class Outputs(NamedTuple):
    kept: Retention
    tensor: Value
    forward: Call

    @property
    def site(self) -> Site:
        """Where the function that runs the model hands the output over, to a list or to a helper."""
        for site in self.kept.site.call_path():
            if self.forward.context.is_under(site.context.frame):
                break
        return site


@rule("MEM401", "device-accumulation", "warning or note", exempt)
def check(facts: Facts) -> Verdicts:
    for outputs in _kept_outputs(facts) if facts.loops.forwards else ():
        yield exempt(facts, outputs, outputs.site, outputs.kept.site) or _diagnose(facts, outputs)
    if facts.loops.forwards:
        yield from _replayed_frames(facts)
        yield from _hooked_outputs(facts)


def _replayed_frames(facts: Facts) -> Iterator[Diagnostic]:
    """States of a few numbers cost nothing, so something must show that these are images."""
    moves, replay = set(facts.devices.moves), ReplayBuffers(facts.trace)
    sampled = {each.value for each in facts.inserts if moves and replay.is_sampled(each.holder)}
    for kept in filter(replay.is_filled_by, retention.through_containers(facts.trace, sampled.__contains__)):
        rows = list(nearby([kept.term], lambda each: () if each.op == "cpu" else extents.same_rows(each)))
        if not any(each.op in _FROM_ARRAYS and kept.loop.encloses(each.context) for each in rows):
            continue
        frames = [each for each in rows if each in moves and kept.loop.encloses(each.context)]
        takers = (each for each in facts.loops.forwards if each.receiver and is_convolutional(each.receiver))
        are_images = any(each.op == "permute" for each in rows) or any(takers)
        capacity = literal(getattr(kept.contents[0], "capacity", None))
        is_short = isinstance(capacity, int) and capacity < _FEWEST_COSTLY_FRAMES
        if are_images and not is_short and not all(map(extents.is_small, frames)):
            yield Diagnostic(
                kept.site.within(kept.loop.context.frame),
                Severity.WARNING,
                "the replay buffer keeps every frame on the GPU",
                "store the frames on the CPU, as bytes if they come so, and move each batch that is sampled",
                [Label(kept.site, "they are kept here")]
                if kept.site.context.frame is not kept.loop.context.frame
                else [],
            )


def _hooked_outputs(facts: Facts) -> Iterator[Diagnostic]:
    def is_detached_output(value: Value) -> bool:
        made_from = list(nearby([value], lambda each: _same_size(each) if each.op not in operations.MOVES else ()))
        return not facts.autograd.has_graph(value) and any(each.op is Op.HOOKED for each in made_from)

    if not facts.trace.named(*torch_names.FORWARD_HOOKS):
        return
    for kept in retention.through_containers(facts.trace, is_detached_output):
        if kept.loop.repetition is not Repetition.HOOK or kept.how is not Accumulation.STORED:
            continue
        forwards = facts.trace.inside(kept.loop.context.root, facts.loops.forwards)
        later = (each for each in forwards if kept.insert and each.time > kept.insert.time and each.result)
        on_device = (each for each in later if each.result and facts.devices.of(each.result) is Device.ACCELERATOR)
        loops = ((each, loop) for each in on_device for loop in written_loops(each.context) if is_over_loader(loop))
        outlived = (each for each, loop in loops if not loop.encloses(kept.loop.context) and not loop.exits_early)
        if (forward := next(outlived, None)) is not None and not is_ever_reset(facts, kept):
            yield Diagnostic(
                kept.site,
                Severity.WARNING,
                f"{quoted(Place(kept.holder_node, kept.site.module))} keeps this output of every batch on the GPU",
                _HELP,
                [Label(forward.site, "the hook runs here")],
            )


def _diagnose(facts: Facts, outputs: Outputs) -> Diagnostic:
    kept = outputs.kept
    is_unnamed = isinstance(kept.holder_node, n.Comprehension)
    holder = "this comprehension" if is_unnamed else quoted(Place(kept.holder_node, kept.site.module))
    is_of_rounds = kept.is_of_first_passes or _is_once_an_epoch(facts, kept)
    what = "an output of every round" if is_of_rounds else "the output of every batch"
    needed_at = use_on_device(facts, kept)
    labels = [Label(outputs.forward.site, "it is computed here")]
    labels += [Label(kept.site, "it is kept here")] if outputs.site.node is not kept.site.node else []
    return Diagnostic(
        outputs.site,
        Severity.WARNING if facts.sizes.is_large(outputs.tensor) and not is_of_rounds else Severity.NOTE,
        f"{holder} keeps {what} on the GPU",
        _HELP_WHERE_NEEDED if needed_at else _HELP,
        [*labels, Label(needed_at, "this needs it on the GPU")] if needed_at else labels,
    )


def _kept_outputs(facts: Facts) -> Iterator[Outputs]:
    def may_be_output(value: Value) -> bool:
        return value.kind not in (Kind.PLAIN, Kind.ARRAY) and any(map(facts.loops.runs_model, value.context.loops()))

    for kept in (
        *retention.through_variables(facts.trace, _same_size, lambda value: facts.loops.runs_model(value.loop)),
        *retention.through_containers(facts.trace, may_be_output),
    ):
        is_added = kept.how is Accumulation.STORED and not (kept.insert and kept.insert.how is Insertion.IN_PLACE)
        for tensor in (
            upstream([kept.term], lambda each: each.inputs if each.op is Op.SNAPSHOT else ()) if is_added else ()
        ):
            forward = (
                None
                if tensor.op is Op.SNAPSHOT or facts.autograd.has_graph(tensor)
                else _forward_behind(facts, tensor, kept.loop) or _forward_behind_an_array(facts, tensor, kept.loop)
            )
            if forward is not None and facts.devices.of(tensor) is Device.ACCELERATOR:
                yield Outputs(kept, tensor, forward)


def _forward_behind(facts: Facts, tensor: Value, loop: Loop) -> Call | None:
    """The call of which the tensor is the output, at much the same size."""

    def behind(value: Value) -> Sequence[Value]:
        is_yielded = value.op is Op.REST and value.context.frame.scope.yields
        return _same_size(value) if is_yielded or loop.encloses(value.context) else ()

    for each in nearby([tensor], behind):
        call = each.context.forward or (each.call if each.link is Link.APPLIED else None)
        if call is not None and call.receiver and facts.roles.of(call) is Kind.MODULE and loop.encloses(call.context):
            return call
    return None


def _forward_behind_an_array(facts: Facts, tensor: Value, loop: Loop) -> Call | None:
    """Its output was worked on in NumPy, and has come back."""

    def behind(value: Value) -> Sequence[Value]:
        is_unknown_call = value.link in (Link.APPLIED, Link.OPAQUE) and value.call is not None
        return () if not loop.encloses(value.context) else value.inputs[:1] if is_unknown_call else _same_size(value)

    arrays = [each for each in nearby([tensor], behind) if each.op == "from_numpy"]
    history = upstream(arrays, lambda each: all_inputs(each) if loop.encloses(each.context) else ())
    exported = (each.inputs[0] for each in history if each.op == "numpy" and each.inputs)
    return next(filter(None, (_forward_behind(facts, each, loop) for each in exported)), None)


def _same_size(value: Value) -> Sequence[Value]:
    if isinstance(value, Container):
        return all_inputs(value)
    if value.op is Op.PART:
        key = key_name(value)
        call = value.inputs[0].call if value.inputs else None
        if (
            call is not None
            and len(call.arguments) == 1
            and "labels" not in call.keywords
            and not call.spread
            and _is_field(key)
        ):
            return value.inputs  # without targets, it computes no loss
        if key == "prev_sample" and call is not None:  # of a diffusion scheduler's step
            return call.values[:1]
        model = identity(call.receiver).made_by if call is not None and call.receiver is not None else ""
        if isinstance(key, str) and model.startswith(("transformers.", "diffusers.")):
            return () if hints.suggests(key, hints.LOSS) else value.inputs
        comes_after_loss = call is not None and "labels" in call.keywords
        is_output = (
            key in (int(comes_after_loss), -1)
            or (
                key in operations.ATTACHED_OUTPUT_FIELDS | operations.LARGE_OUTPUT_FIELDS
                and not hints.suggests(key, hints.LOSS)
            )
            or (key is ... and value.owner is not None and _is_list_of_outputs(value.owner))
        )
        return value.inputs if is_output else ()
    keeps_size = value.op in (Op.INDEX, Op.DATA, Op.ELEMENT) or value.effect in _KEEPS_SIZE
    return value.inputs if keeps_size or isinstance(value, Choice | Carried) else ()


def _is_field(key: object) -> bool:
    return isinstance(key, int) or hints.suggests(key, hints.RUNS_A_MODEL)


def _is_list_of_outputs(value: Value) -> bool:
    return value.link is Link.APPLIED or value.effect is not None or key_name(value) in operations.LARGE_OUTPUT_FIELDS


@exempt.when("scalar", "what is kept is a loss or another single number")
def scalar(facts: Facts, outputs: Outputs) -> bool:
    is_array = _forward_behind_an_array(facts, outputs.tensor, outputs.kept.loop) is not None
    return facts.sizes.is_scalar(outputs.tensor) if is_array else facts.sizes.is_loss_like(outputs.tensor)


@exempt.when("differentiated", "the outputs go on to a loss")
def differentiated(facts: Facts, outputs: Outputs) -> bool:
    return facts.escapes.may_be_differentiated(outputs.tensor)


@exempt.when("emptied", "some passes of the loop empty the collection")
def emptied(facts: Facts, outputs: Outputs) -> bool:
    return outputs.kept.is_reset


@exempt.when("metric", "a metric needs them for its result; MEM410 says if it is never reset")
def metric(facts: Facts, outputs: Outputs) -> bool:
    return any(Tag.STORES_INPUTS in each.model.tags for each in identities(outputs.kept.contents[0]))


@exempt.when("few-passes", "the loop ends after a few passes")
def few_passes(facts: Facts, outputs: Outputs) -> bool:
    return has_few_passes(outputs.kept.loop)


@exempt.when("not-over-a-data-set", "the loop decodes one sequence, splits up one batch, or draws no data")
def not_over_a_data_set(facts: Facts, outputs: Outputs) -> bool:
    loop, loops = outputs.kept.loop, facts.loops
    if loop.context.forward is not None:
        return True
    if loop.repetition is Repetition.ROOT:
        return not is_called_each_step(loop) or loop.context.root.is_forward
    is_inside_batch = any(loops.is_batch_loop(each) or loops.feeds_model(each) for each in written_loops(loop.context))
    is_training_step = loops.trains(loop) and loops.is_batch_loop(loop)
    is_over_data = is_training_step or loops.feeds_model(loop) or _makes_fresh_inputs(facts, outputs)
    is_over_data = is_over_data or _is_once_an_epoch(facts, outputs.kept)
    return not is_over_data or (is_inside_batch and not is_over_loader(loop))


def _is_once_an_epoch(facts: Facts, kept: Retention) -> bool:
    return facts.loops.kind(kept.loop) is LoopKind.EPOCHS and next(written_loops(kept.site.context), None) is kept.loop


def _makes_fresh_inputs(facts: Facts, outputs: Outputs) -> bool:
    """Each pass draws noise or reads a frame, and takes nothing from the pass before."""
    loop = outputs.kept.loop
    made = list(nearby(outputs.forward.values, lambda each: all_inputs(each) if loop.encloses(each.context) else ()))
    is_fed_back = any(isinstance(each, Carried) and each.loop is loop and each.back is not None for each in made)
    is_fresh = any(each.op in ("randn", "rand", "from_numpy") and loop.encloses(each.context) for each in made)
    return is_fresh and not is_fed_back and not facts.loops.trains(loop)


@exempt.when("parts-of-one-input", "a model's own method goes over the views, fields or layers of one input")
def parts_of_one_input(facts: Facts, outputs: Outputs) -> bool:
    loop, frame = outputs.kept.loop, outputs.kept.loop.context.frame
    is_in_model = frame.receiver is not None and frame.receiver.kind is Kind.MODULE
    is_over_parts = loop.repetition is Repetition.WRITTEN and not is_over_loader(loop) and not has_stride(loop)
    if not is_in_model or not is_over_parts or loop.iterable is None:
        return False
    is_by_field = outputs.kept.insert is not None and outputs.kept.insert.key is loop.element
    return is_by_field or _lists_parts(loop.iterable) or use_on_device(facts, outputs.kept) is not None


def _lists_parts(iterable: Value) -> bool:
    """The code in view has built or computed it, and not by cutting something into batches."""
    if iterable.op in (Op.ENUMERATE, Op.ZIP):
        return all(map(_lists_parts, iterable.inputs[:1]))
    is_computed = isinstance(iterable.node, n.Call) and n.last_name(iterable.node) not in operations.SPLITS
    is_setting = isinstance(iterable.node, n.Attribute | n.Parameter) and not hints.suggests(
        given_name(iterable), hints.DATA
    )
    return (
        is_computed
        or (is_setting and iterable.owner is not None)
        or all(isinstance(each, Container) for each in options(iterable))
    )
