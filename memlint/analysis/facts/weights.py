"""Modules of the project that have no weights to train, and so start no graph."""

from __future__ import annotations

import re

from memlint.analysis import hints
from memlint.analysis.values import Choice, Container, Instance, Value, identity, nearby
from memlint.models import torch_names, words
from memlint.models.schema import Kind
from memlint.source import nodes as n

_BUILD_NO_LAYER = words(
    """super int float len list tuple range isinstance _single _pair _triple _quadruple self.register_buffer
    torch.tensor torch.Tensor torch.FloatTensor torch.zeros torch.ones torch.arange torch.linspace"""
) | {""}


def has_nothing_to_train(module: Value) -> bool:
    return any(test(module) for test in (only_augments, _is_weightless, _has_only_fixed_weights, lists_fixed_layers))


def _is_weightless(module: Value) -> bool:
    """Its constructor builds only constants, and its methods call no layer, as with a metric."""
    if not isinstance(module, Instance) or module.of.outside_bases != ["torch.nn.Module"]:
        return False
    for _, method in module.of.methods():
        callees = [n.dotted_name(each.callee) or "" for scope in method.scope.walk() for each in scope.calls]
        if method.name.name == "__init__" and set(callees) - _BUILD_NO_LAYER:
            return False
        own = {f"self.{name}" for name in module.of.members} | _BUILD_NO_LAYER
        if any((each.startswith("self.") and each not in own) or each in method.scope.bound for each in callees):
            return False
        if any(isinstance(each.callee, n.Subscript) for each in method.scope.calls):
            return False
    return module.of.find("__init__") is not None


def _has_only_fixed_weights(module: Value) -> bool:
    """It builds no layer, and makes each of its parameters with `requires_grad=False`."""
    if not isinstance(module, Instance) or "Parameter" not in module.of.vocabulary:
        return False
    calls = [call for _, method in module.of.methods() for scope in method.scope.walk() for call in scope.calls]
    built = [each for each in calls if re.match(r"(?!\w*(Tensor|Error))[A-Z]", n.last_name(each) or "")]
    flags = [each.argument("requires_grad", 1) if n.last_name(each) == "Parameter" else None for each in built]
    is_fixed = all(each and isinstance(each.value, n.Literal) and each.value.value is False for each in flags)
    return is_fixed and not any(_calls_submodule(module, each) for each in calls)


def lists_fixed_layers(module: Value) -> bool:
    if module.made_by not in torch_names.MODULE_CONTAINERS or module.rest is not None:
        return False
    inside = nearby(module.inputs, _contents)
    layers = [each for each in inside if not isinstance(each, Container | Choice) and each.kind is not Kind.LAYER]
    return bool(layers) and all(map(_has_only_fixed_weights, layers))


def _contents(value: Value) -> list[Value]:
    return [*value.inputs, *filter(None, [value.rest])] if isinstance(value, Container | Choice) else []


def _calls_submodule(module: Instance, call: n.Call) -> bool:
    owner, _, name = (n.dotted_name(call.callee) or "").partition(".")
    return isinstance(call.callee, n.Subscript) or (owner == "self" and "." not in name and not module.of.find(name))


def only_augments(module: Value) -> bool:
    """Its class is named for a transform of the data, and builds no layer with weights."""
    module = identity(module)
    if not isinstance(module, Instance) or not hints.suggests(module.of.definition.name.name, hints.AUGMENTING):
        return False
    return not any(map(hints.HAS_WEIGHTS.search, module.of.vocabulary))
