"""Where a function that ran without its callers left something open that only they can settle."""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.context import Context, Grad
from memlint.analysis.events import Call, Trace
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.devices import Device, destination
from memlint.analysis.facts.loops import written_loops
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.syntax import is_literal, words_in
from memlint.analysis.values import Instance, Value, identity, owners
from memlint.models import torch_names
from memlint.models.schema import Kind
from memlint.source import nodes as n

_RUN_BY_LOADERS = ("__getitem__", "__call__")


def contexts_with_unknowns(flow: Dataflow) -> Iterator[Context]:
    yield from (each.context for each in flow.trace.applications if _may_be_a_model(flow, each))
    yield from (each.context for each in _untrained_forwards(flow) if _is_in_own_loop_or_function(flow, each))
    yield from _optional_backwards(flow)
    variables = (each for each in flow.calls(torch_names.VARIABLE) if each.context.grad is Grad.ON)
    yield from (
        each.context for each in variables if "volatile" in each.keywords and is_argument(each.keywords["volatile"])
    )
    cycled = [each for each in flow.calls("itertools.cycle") if each.arguments]
    yield from (each.context for each in cycled if is_argument(each.arguments[0]))


def functions_that_run_models(flow: Dataflow) -> list[n.Function]:
    """The file's top-level functions that run a model and do not train it. Another file may leave grad on for them."""
    frames = (frame for call in _untrained_forwards(flow, is_grad_on=False) for frame in call.context.frames())
    own = (each.function for each in frames if each.module is flow.module and each.caller is not None)
    return [each for each in dict.fromkeys(own) if each is not None and each.scope.parent is flow.module.tree.scope]


def definitions_that_workers_may_run(trace: Trace, module: Module) -> list[n.Class | n.Function]:
    """Data sets and collate functions that use the accelerator. The loader that runs them may lie in another file."""
    calls = (each for calls in trace.calls.values() for each in calls if "device" in each.keywords)
    roots = [
        each.context.root for each in (*trace.named("cuda", "to"), *calls) if destination(each) is Device.ACCELERATOR
    ]
    functions = [each.function for each in roots if each.function is not None and each.module is module]
    found = [each for each in functions if each.name.name in _RUN_BY_LOADERS or "collate" in each.name.name]
    return list(dict.fromkeys(each.owner or each for each in found))


def is_argument(value: Value) -> bool:
    """True for a parameter of a function without callers, and for a part of one."""
    return any(each.op is Op.PARAMETER for each in owners(value))


def _untrained_forwards(flow: Dataflow, *, is_grad_on: bool = True) -> Iterator[Call]:
    for call in flow.loops.forwards:
        is_in_mode = (call.context.grad is Grad.ON) == is_grad_on
        if is_in_mode and not (is_grad_on and flow.trace.inside(call.context.root, flow.loops.updates)):
            yield call


def _is_in_own_loop_or_function(flow: Dataflow, call: Call) -> bool:
    """For a method without a loop, the finding would lie with its caller."""
    function = call.context.root.function
    is_in_loop = any(each.context.frame.module is flow.module for each in written_loops(call.context))
    return function is not None and call.context.root.module is flow.module and (is_in_loop or function.owner is None)


def _may_be_a_model(flow: Dataflow, call: Call) -> bool:
    """A loop calls something that was handed in, and makes use of the result as of a tensor, or keeps it."""
    callee, context, result = call.receiver, call.context, call.result
    if callee is None or result is None or context.grad is not Grad.ON or context.forward or not call.values:
        return False
    if next(written_loops(context), None) is None or flow.roles.of(call) is not Kind.UNKNOWN:
        return False
    is_injected = isinstance(identity(callee).owner, Instance)
    if not is_argument(callee) and not is_injected:
        return False
    is_moved = any(each.op in ("to", "cuda") for each in call.values)
    return (is_moved and identity(callee).op is Op.PARAMETER) or result in flow.escapes.used_as_tensors


def _optional_backwards(flow: Dataflow) -> Iterator[Context]:
    """`if train: loss.backward()`: a caller may pass False."""
    for backward in flow.trace.backwards:
        function, branch = backward.context.root.function, backward.context.branch
        if branch is None or function is None or not isinstance(branch.node, n.If):
            continue
        flags = {each.name for each in function.parameters[function.owner is not None :]}
        is_handled = any(map(function.scope.mentions, torch_names.GRAD_SWITCH_WORDS))
        if not is_handled and not flags.isdisjoint(words_in(branch.node.test)) and _sets_eval_mode(flow.module):
            yield backward.context


def _sets_eval_mode(module: Module) -> bool:
    is_flagged = (
        each.arguments and not is_literal(each.arguments[0], True) for _, each in module.calls_by_name.get("train", ())
    )
    return "eval" in module.calls_by_name or any(is_flagged)
