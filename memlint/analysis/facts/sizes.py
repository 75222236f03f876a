"""How large a tensor is, as far as the operations on it tell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from memlint.analysis import hints
from memlint.analysis.events import Call, Trace
from memlint.analysis.facts.evidence import objectives_of
from memlint.analysis.facts.roles import Roles
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Carried,
    Choice,
    Container,
    Instance,
    Link,
    Value,
    all_inputs,
    identities,
    key_name,
    literal,
    nearby,
    upstream,
)
from memlint.models import operations
from memlint.models.operations import Effect
from memlint.models.schema import Kind, Tag

_KEEPS_SHAPE = frozenset(
    {Op.DATA, Op.COPY, Op.ELEMENT, Op.INDEX, Op.EXTREME, Op.SNAPSHOT, Op.OPERANDS, Op.MASK, Op.VALUES}
)
_UPSAMPLING = ("ConvTranspose2d", "ConvTranspose3d", "PixelShuffle", "Upsample")
_SHAPE_KEEPING_EFFECTS = (Effect.COMPUTE, Effect.CONVERT, Effect.VIEW, Effect.DETACH, Effect.MASK)


class Sizes:
    def __init__(self, trace: Trace, roles: Roles) -> None:
        self._trace = trace
        self._roles = roles

    def is_scalar(self, value: Value) -> bool:
        """Surely a single number, or a container of such. Factors of unknown size are taken for weights."""
        ends = [each for each in nearby([value], self._same_size) if not self._same_size(each)]
        tensors = [each for each in ends if each.kind is not Kind.PLAIN and not _is_setting(each)]
        return bool(tensors) and all(map(self._is_reduced, tensors))

    def is_loss_like(self, value: Value, matters: Callable[[Value], bool] = bool) -> bool:
        """A scalar, or something that is most likely one. Operands that do not matter are taken for counts."""
        ends = [each for each in nearby([value], self._same_size) if not self._same_size(each) and matters(each)]
        tensors = [each for each in ends if each.kind is not Kind.PLAIN and not _is_setting(each)]
        return all(self._is_reduced(each) or self._is_named_loss(each) for each in tensors)

    def is_large(self, value: Value) -> bool:
        """An image, a feature map or a language model's logits, rather than a few scores for each sample."""
        for each in nearby([value], self._not_reduced):
            key = key_name(each)
            if each.op in operations.SPATIAL_OPERATIONS or (
                each.op is Op.PART and key in operations.LARGE_OUTPUT_FIELDS
            ):
                return True
            callees = (
                identities(each.call.receiver) if each.link is Link.APPLIED and each.call and each.call.receiver else []
            )
            if any(Tag.LANGUAGE_MODEL in callee.model.tags for callee in callees):
                return True
            if any(map(_upsamples, filter(None, [*callees, each.context.frame.receiver]))):
                return True
        return False

    def _not_reduced(self, value: Value) -> Sequence[Value]:
        return value.inputs if value.op is Op.PART else self._same_size(value)

    def _same_size(self, value: Value) -> Sequence[Value]:
        if value in self._known_scalars or value.kind is Kind.PLAIN:
            return ()
        if isinstance(value, Container):
            return all_inputs(value)
        keeps_shape = value.op in _KEEPS_SHAPE or value.effect in _SHAPE_KEEPING_EFFECTS
        return value.inputs if keeps_shape or isinstance(value, Choice | Carried) else ()

    def _is_reduced(self, value: Value) -> bool:
        if value in self._known_scalars or (value.op is Op.PART and value.key == "loss"):
            return True
        call, effect = value.call, value.effect
        if call is None:
            return isinstance(value, Choice | Container)  # an empty one
        if effect in (Effect.REDUCE, Effect.RANK):
            return call.dimension is None and value.op not in operations.ALWAYS_PAIRS
        if effect is Effect.LOSS:
            return _reduces(call)
        made_by = (
            [each.call for each in identities(call.receiver)] if value.link is Link.APPLIED and call.receiver else []
        )
        is_library_loss = bool(made_by) and self._roles.of(call) is Kind.LOSS
        return is_library_loss and all(
            each is not None and each.name.startswith("torch.") and _reduces(each) for each in made_by
        )

    def _is_named_loss(self, value: Value) -> bool:
        key = key_name(value)
        call = value.call if value.link in (Link.APPLIED, Link.OPAQUE) else None
        if call is None or call.receiver is None:
            return hints.suggests(key, hints.LOSS) or hints.suggests(call and call.method, hints.LOSS)
        return (
            value.link is Link.OPAQUE
            or self._roles.of(call) is not Kind.MODULE
            or hints.suggests(call.method, hints.LOSS)
        )

    @cached_property
    def _known_scalars(self) -> set[Value]:
        """What `backward()` or `.item()` is called on, and the terms that add up to that."""
        plain_backwards = [each for each in self._trace.backwards if each.fills_grad and not _has_gradient(each.call)]
        found = [value for backward in plain_backwards for value in objectives_of(backward)]
        found += [each.receiver for each in self._trace.named("item") if each.receiver is not None]
        return set(upstream(found, _scalar_operands))


def _upsamples(model: Value) -> bool:
    """It has such layers, and no linear one that could make scores of their result."""
    words = model.of.vocabulary if isinstance(model, Instance) and model.kind is Kind.MODULE else frozenset()
    return not words.isdisjoint(_UPSAMPLING) and "Linear" not in words


def _scalar_operands(value: Value) -> Sequence[Value]:
    is_elementwise = value.op in ("add", "sub", "mul", "div", "neg", Op.CHOICE, Op.CARRIED, "cpu", "detach", Op.DATA)
    return value.inputs if is_elementwise or (value.op is Op.ELEMENT and value.alias) or value.op is Op.MERGE else ()


def _is_setting(value: Value) -> bool:
    while value.op is Op.PART and isinstance(value.key, str):
        value = value.inputs[0] if value.inputs else value.owner or value
        if value.op is Op.INSTANCE:
            return True
        if not value.inputs:
            break
    return value.op in (Op.PARAMETER, Op.MISSING, Op.UNKNOWN)


def _has_gradient(call: Call | None) -> bool:
    if call is None:
        return False
    is_of_tensor = call.receiver is not None and call.receiver.link is Link.COMPUTED
    return "gradient" in call.keywords or (is_of_tensor and bool(call.arguments)) or bool(call.name)


def _reduces(call: Call) -> bool:
    reduction = call.keywords.get("reduction")
    return "reduce" not in call.keywords and (reduction is None or literal(reduction) in ("mean", "sum", "batchmean"))
