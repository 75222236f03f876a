"""Whether a module's own code freezes it, where its constructor and its forward were not followed."""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis import hints
from memlint.analysis.classes import ClassValue
from memlint.analysis.syntax import is_literal
from memlint.models import torch_names
from memlint.source import nodes as n

_WHOLE_MODULE = ("self.parameters", "self.named_parameters", "self.requires_grad_")
_SAVE_ONLY_THEIR_INPUT = frozenset({"Linear", "Embedding", "Parameter", "LayerNorm"})


def may_freeze_itself(of: ClassValue) -> bool:
    """All of it, or all but a head. A part that only a setting freezes leaves the rest to record a graph."""
    if of.vocabulary.isdisjoint({"requires_grad", "requires_grad_", *torch_names.GRAD_SWITCH_WORDS}):
        return False
    running = of.methods_reached_from(of.forward) if of.forward else [each for _, each in of.methods()]
    if any(map(switches_grad, running)):
        return True
    freezes = list(_freezes(of))
    called = (n.last_name(call) for _, method in of.methods() for call in method.scope.calls)
    layers = [each for each in called if hints.HAS_WEIGHTS.search(each)]
    if not freezes or not layers:
        return bool(freezes)
    if any(_is_of_whole_module(around) for around in freezes):
        return True
    sure = sum(not any(isinstance(each, n.If) for each in around) for around in freezes)
    return sure >= max(1, sum(each not in _SAVE_ONLY_THEIR_INPUT for each in layers))


def freezes_all_of_itself(of: ClassValue) -> bool:
    return any(
        _is_of_whole_module(around) and not any(isinstance(each, n.If) for each in around) for around in _freezes(of)
    )


def switches_grad(method: n.Function) -> bool:
    decorators = set(map(n.last_name, method.decorators))
    return any(word in decorators or method.scope.mentions(word) for word in torch_names.GRAD_SWITCH_WORDS)


def _freezes(of: ClassValue) -> Iterator[list[n.Statement]]:
    """The statements around each place that may turn `requires_grad` off."""
    for owner, method in of.methods():
        if not any("requires_grad" in word for word in method.scope.attributes):
            continue
        for node in n.descendants(method):
            if isinstance(node, n.Assign) and n.last_name(node.targets[0]) == "requires_grad":
                flag: n.Node | None = node.value
            elif isinstance(node, n.Call) and n.last_name(node) == "requires_grad_":
                flag = node.argument("requires_grad", 0)
            else:
                continue
            if flag is not None and not is_literal(flag, True):
                yield owner.frame.module.tree.statements_around(node.start)


def _is_of_whole_module(around: list[n.Statement]) -> bool:
    subjects = [each.subject for each in around if isinstance(each, n.Repeat)]
    subjects += around[-1].values if isinstance(around[-1], n.Evaluate) else []
    return any(isinstance(each, n.Call) and n.dotted_name(each.callee) in _WHOLE_MODULE for each in subjects)
