"""Which functions, run without their callers, leave a finding hanging on what those callers do."""

from __future__ import annotations

import re
from collections.abc import Iterator

from memlint.analysis.context import Context, Grad, Root
from memlint.analysis.events import Trace
from memlint.analysis.facts.costs import Cost
from memlint.analysis.facts.devices import Device, destination
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.steps import written_loops
from memlint.analysis.module import Module
from memlint.analysis.values import Value, identity, owners
from memlint.knowledge import libraries
from memlint.knowledge.libraries import Kind
from memlint.source import nodes as n


def roots_in_doubt(facts: Facts) -> list[Root]:
    # What trains is called with grad on, so only a flag could change anything.
    training = {each.context.root for each in facts.steps.updates}
    doubts = [*(each for each in _grad_doubts(facts) if each.root not in training), *_other_doubts(facts)]
    roots = [each.root for each in doubts if any(frame.module is facts.module for frame in each.frames())]
    return [each for each in dict.fromkeys(roots) if each.counts and each.function and each.hook is None]


def loaders_in_doubt(trace: Trace, module: Module) -> list[n.Class | n.Function]:
    """Data sets and collate functions that use the accelerator: is there a loader that runs them in workers?"""
    moves = [call for name in ("cuda", "to") for call in trace.calls.get(name, ())]
    roots = [each.context.root for each in moves if destination(each) is Device.ACCELERATOR]
    functions = [each.function for each in roots if each.function is not None and each.module is module]
    found = [each.owner or each for each in functions if re.search("__getitem__|collate", each.name.name)]
    return list(dict.fromkeys(found))


def _grad_doubts(facts: Facts) -> Iterator[Context]:
    yield from (each.call.context for each in facts.idle_forwards)
    yield from (each.origin.context for each in facts.growths if each.cost is Cost.NO_BACKWARD)
    volatile = [each.context for each in facts.calls(libraries.VARIABLE) if "volatile" in each.keywords]
    yield from (each for each in volatile if each.grad is Grad.ON)


def _other_doubts(facts: Facts) -> Iterator[Context]:
    cycled = [each for each in facts.calls("itertools.cycle") if each.arguments]
    yield from (each.context for each in cycled if _is_argument(each.arguments[0]))
    models = [each.call for each in facts.idle_forwards if each.call.receiver]
    # A model that is handed in beside the trained one may have been frozen by the caller.
    yield from (each.context for each in models if each.receiver and _is_untrained_argument(facts, each.receiver))
    yield from _unknown_models(facts)
    yield from _optional_backwards(facts)


def _is_untrained_argument(facts: Facts, model: Value) -> bool:
    calls = [each for each in facts.steps.forwards if each.receiver and identity(each.receiver) is identity(model)]
    return _is_argument(model) and not any(each.result in facts.fates.differentiated for each in calls)


def _unknown_models(facts: Facts) -> Iterator[Context]:
    """An argument is called on each item of a loop: only a caller can say that it is a model."""
    if "torch" not in facts.module.imported_packages:
        return
    for call in facts.trace.applications:
        callee, context = call.receiver, call.context
        if callee is None or identity(callee).op != "parameter" or context.grad is not Grad.ON or context.forward:
            continue
        loop = next(written_loops(context), None)
        is_open = loop is not None and not facts.steps.trains(loop) and facts.graphs.roles.of(call) is Kind.UNKNOWN
        if is_open and call.result is not None and any(each.op in ("to", "cuda") for each in call.values):
            yield context


def _optional_backwards(facts: Facts) -> Iterator[Context]:
    """`if train: loss.backward()`: a caller may pass False."""
    for backward in facts.trace.backwards:
        function, branch = backward.context.root.function, backward.context.branch
        if branch is None or function is None or not isinstance(branch.node, n.If):
            continue
        flags = {each.name for each in function.parameters[function.owner is not None :]}
        is_on_flag = any(isinstance(each, n.Name) and each.name in flags for each in n.descendants(branch.node.test))
        is_handled = any(map(function.scope.mentions, libraries.GRAD_SWITCH_WORDS))
        if is_on_flag and not is_handled and facts.written.mentions(r"\.eval\(\)|\.train\([^)]"):
            yield backward.context


def _is_argument(value: Value) -> bool:
    return any(each.op == "parameter" for each in owners(value))
