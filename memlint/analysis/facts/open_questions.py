"""Where a function that ran without its callers left something open that only they can settle."""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis import hints
from memlint.analysis.context import Context, Frame, Grad
from memlint.analysis.events import Call, Trace
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.devices import Device, destination, device_named
from memlint.analysis.facts.extents import (
    batchings,
    file_names,
    is_in_dataset_constructor,
    loaded_whole,
    same_rows,
    sources,
)
from memlint.analysis.facts.holders import is_model, releases_of
from memlint.analysis.facts.loops import callee_text, is_named_evaluation, written_loops
from memlint.analysis.index.records import FileRecord
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.syntax import is_literal, words_in
from memlint.analysis.values import Instance, Value, birth, given_name, identities, identity, nearby, owners
from memlint.models import torch_names
from memlint.models.schema import Kind, Tag
from memlint.source import nodes as n

_RUN_BY_LOADERS = ("__getitem__", "__call__")


def contexts_with_unknowns(flow: Dataflow) -> Iterator[Context]:
    yield from (each.context for each in flow.trace.applications if _may_be_a_model(flow, each))
    yield from (each.context for each in _untrained_forwards(flow) if _is_in_own_loop_or_function(flow, each))
    yield from (each.context for each in flow.trace.applications if _may_collect_outputs(flow, each))
    yield from (each.context for each in _untrained_forwards(flow) if _is_named_as_a_reference(each))
    yield from _optional_backwards(flow)
    variables = (each for each in flow.calls(torch_names.VARIABLE) if each.context.grad is Grad.ON)
    yield from (
        each.context for each in variables if "volatile" in each.keywords and is_argument(each.keywords["volatile"])
    )
    flags = ((each, each.call.keywords.get("retain_graph")) for each in flow.trace.backwards if each.call)
    yield from (each.context for each, flag in flags if flag is not None and flag.op is Op.PARAMETER)
    cycled = [each for each in flow.calls("itertools.cycle") if each.arguments]
    yield from (each.context for each in cycled if is_argument(each.arguments[0]))


def functions_whose_users_matter(flow: Dataflow) -> list[n.Function]:
    """What these functions of the file cost hangs on how other files use them, whoever else calls them."""
    found = [*_top_level_functions_that_infer(flow), *_loops_with_listeners(flow), *_functions_that_fit(flow)]
    found += [*_functions_that_return_a_checkpoint(flow), *_functions_that_set_up(flow), *_functions_that_load(flow)]
    found += [*_functions_that_may_serve_requests(flow), *_functions_that_free_or_prepare(flow)]
    found += _generators_of_outputs(flow)
    return list(dict.fromkeys(each.function for each in found if each.function and each.module is flow.module))


def _top_level_functions_that_infer(flow: Dataflow) -> Iterator[Frame]:
    """Another file may leave grad on for them."""
    frames = (frame for call in _untrained_forwards(flow, is_grad_on=False) for frame in call.context.frames())
    return (each for each in frames if each.caller is not None and each.scope.parent is flow.module.tree.scope)


def _generators_of_outputs(flow: Dataflow) -> Iterator[Frame]:
    """A user may make a list of one."""
    return (each.context.frame for each in flow.loops.forwards if each.context.frame.scope.yields)


def _loops_with_listeners(flow: Dataflow) -> Iterator[Frame]:
    """They hand a graph to the members of an attribute, which only a user of the class knows."""
    for call in flow.trace.applications:
        loop = call.context.loop.node if call.context.loop else None
        if not isinstance(loop, n.Repeat) or not isinstance(loop.subject, n.Attribute) or loop.target is None:
            continue
        is_of_member = call.context.forward is None and callee_text(call).partition(".")[0] in words_in(loop.target)
        if is_of_member and call.context.root.frame and any(map(flow.autograd.has_graph, call.values)):
            yield call.context.root.frame


def _functions_that_fit(flow: Dataflow) -> Iterator[Frame]:
    """They build and fit a Keras model, and a search may call them for each trial."""
    for call in flow.method_calls("fit"):
        is_built_here = call.receiver is not None and birth(call.receiver).frame is call.context.frame
        if is_built_here and call.receiver is not None and flow.has_tag(call.receiver, Tag.KERAS_MODEL):
            yield call.context.frame


def _functions_that_return_a_checkpoint(flow: Dataflow) -> Iterator[Frame]:
    """On a device, where the caller may keep it."""
    loads = (each for each in flow.calls("torch.load") if each.context.frame.result is each.result)
    return (
        each.context.frame for each in loads if device_named(each.argument(1, "map_location")) is Device.ACCELERATOR
    )


def _functions_that_set_up(flow: Dataflow) -> Iterator[Frame]:
    """They start a process group, enable checkpointing or fill a lasting metric. What follows is up to their users."""
    calls = [*flow.calls("torch.distributed.init_process_group"), *flow.calls_tagged(Tag.ENABLES_CHECKPOINTING)]
    for call in flow.method_calls("update"):
        metrics = (
            [each for each in identities(call.receiver) if Tag.STORES_INPUTS in each.model.tags]
            if call.receiver
            else []
        )
        calls += [call] if any(birth(each).root is not call.context.root for each in metrics) else []
    return (frame for each in calls if (frame := each.context.root.frame) is not None and not each.context.root.hook)


def _functions_that_may_serve_requests(flow: Dataflow) -> Iterator[Frame]:
    """They load a model, and a web app in another file names them."""
    calls = (*flow.trace.named(*flow.trace.calls), *flow.trace.constructions)
    loads = (each for each in calls if each.result is not None and each.result.call is each and is_model(each.result))
    for frame in dict.fromkeys(each.context.root.frame for each in loads if each.context.root.counts):
        if frame is not None and frame.name != "__init__" and any(flow.index.files(frame.name, _is_of_a_web_app)):
            yield frame


def _is_of_a_web_app(record: FileRecord) -> bool:
    return any(each.partition(".")[0] in ("gradio", "fastapi") for each in record.imports)


def _functions_that_free_or_prepare(flow: Dataflow) -> Iterator[Frame]:
    """They delete an argument to free the card, or give a model to the accelerator of their caller."""
    for call in flow.calls("torch.cuda.empty_cache"):
        frame = call.context.frame
        if any(each.released.op is Op.PARAMETER for cell in frame.cells.values() for each in releases_of(cell)):
            yield frame
    for call in flow.method_calls("prepare"):
        is_built_here = any(is_model(each) and birth(each).frame is call.context.frame for each in call.values)
        if is_built_here and call.receiver is not None and call.receiver.op is Op.PARAMETER:
            yield call.context.frame


def _functions_that_load(flow: Dataflow) -> Iterator[Frame]:
    """They return a whole data set on the accelerator, which their users may cut into batches."""
    for move in flow.devices.moves:
        frame = move.context.frame
        if frame.result is not None and move in nearby([frame.result], same_rows) and loaded_whole(move) is not None:
            yield frame


def files_that_may_hold_tensors(flow: Dataflow) -> list[str]:
    """The names of those that are loaded as they were saved, and cut into batches."""
    loads = {each.result: each for each in flow.calls("torch.load") if each.argument(1, "map_location") is None}
    wholes = (each for whole, _ in batchings(flow) for each in sources(whole)) if loads else ()
    return sorted({name for each in wholes if each in loads for name in file_names(loads[each].values[:1])})


def methods_called_through_their_class(flow: Dataflow) -> list[n.Function]:
    """Forwards that keep something or loop outside a module, and constructors that move data or checkpoint."""
    keeping = (each.context for each in flow.trace.inserts if isinstance(each.holder_node, n.Attribute))
    looping = (each.context for each in flow.loops.forwards if next(written_loops(each.context), None))
    frames = [each.frame for each in (*keeping, *looping) if each.frame.name == "forward"]
    moves = (each for each in flow.trace.named("cuda", "to", "tensor", "as_tensor") if _may_go_to_accelerator(each))
    frames += [each.context.frame for each in moves if is_in_dataset_constructor(each.site) or _moves_all(each)]
    frames += [each.context.frame for each in flow.calls_tagged(Tag.ENABLES_CHECKPOINTING)]
    own = (each.function for each in frames if each.module is flow.module)
    return [each for each in dict.fromkeys(own) if each and each.owner and each.name.name in ("forward", "__init__")]


def _moves_all(move: Call) -> bool:
    """Of what it loads, or of an argument that is named for data."""
    if move.result is None or move.context.frame.name != "__init__":
        return False
    is_data = any(
        each.op is Op.PARAMETER and hints.suggests(given_name(each), hints.DATA) for each in sources(move.result)
    )
    return is_data or loaded_whole(move.result) is not None


def _may_go_to_accelerator(move: Call) -> bool:
    device = move.argument(0 if move.method else None, "device")
    return destination(move) is Device.ACCELERATOR or (device is not None and device.op is Op.PARAMETER)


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
        may_be_trained = is_grad_on and flow.trace.inside(call.context.root, flow.loops.updates)
        if is_in_mode and (not may_be_trained or _is_only_returned(flow, call)):
            yield call


def _is_only_returned(flow: Dataflow, call: Call) -> bool:
    return call.result in flow.escapes.returned and call.result not in flow.escapes.differentiated


def _is_in_own_loop_or_function(flow: Dataflow, call: Call) -> bool:
    """For a method without a loop, the finding would lie with its caller."""
    function = call.context.root.function
    is_in_loop = any(each.context.frame.module is flow.module for each in written_loops(call.context))
    return function is not None and call.context.root.module is flow.module and (is_in_loop or function.owner is None)


def _may_be_a_model(flow: Dataflow, call: Call) -> bool:
    """A loop or a top-level function calls something that was handed in, and uses the result as a tensor."""
    callee, context, result = call.receiver, call.context, call.result
    if callee is None or result is None or context.grad is not Grad.ON or context.forward:
        return False
    if flow.roles.of(call) is not Kind.UNKNOWN:
        return False
    is_parameter = identity(callee).op is Op.PARAMETER
    is_given_a_tensor = any(each.kind is Kind.TENSOR for each in call.values)
    is_a_models = call.eval_call is not None or (is_parameter and is_given_a_tensor)
    if is_a_models and is_argument(callee) and is_named_evaluation(context) and not hints.names_an_action(call.method):
        return True
    if not call.values:
        return False
    is_used = result in flow.escapes.used_as_tensors or (is_parameter and result in flow.autograd.used_as_scores)
    if next(written_loops(context), None) is None:
        return is_used and is_parameter and context.frame.scope.parent is flow.module.tree.scope
    is_injected = isinstance(identity(callee).owner, Instance)
    if not is_argument(callee) and not is_injected:
        return False
    is_moved = any(each.op in ("to", "cuda") for each in call.values)
    return (is_moved and (is_parameter or call.eval_call is not None)) or is_used


def _may_collect_outputs(flow: Dataflow, call: Call) -> bool:
    """A loop gives a model's output to a meter or a recorder that was handed in."""
    if not hints.suggests(call.method, hints.COLLECTING) or call.receiver is None or not is_argument(call.receiver):
        return False
    loop = next(written_loops(call.context), None)
    if loop is None or call.context.forward or call.context.frame.module is not flow.module:
        return False
    outputs = {each.result for each in flow.loops.forwards_in(loop)}
    return any(map(flow.autograd.has_graph, call.values)) or not outputs.isdisjoint(nearby(call.values, same_rows))


def _is_named_as_a_reference(call: Call) -> bool:
    """The step that uses its output may lie in a base class."""
    return call.receiver is not None and hints.suggests(identity(call.receiver).key, hints.REFERENCE)


def _optional_backwards(flow: Dataflow) -> Iterator[Context]:
    """`if train: loss.backward()`: a caller may pass False."""
    for backward in flow.trace.backwards:
        function, branch = backward.context.root.function, backward.context.branch
        if branch is None or function is None or not isinstance(branch.node, n.If):
            continue
        flags = {each.name for each in function.parameters[function.owner is not None :]}
        is_handled = any(map(function.scope.mentions, torch_names.GRAD_SWITCH_WORDS))
        if not is_handled and any(flags & words_in(each) for each in branch.tests) and _sets_eval_mode(flow.module):
            yield backward.context


def _sets_eval_mode(module: Module) -> bool:
    is_flagged = (
        each.arguments and not is_literal(each.arguments[0], True) for _, each in module.calls_by_name.get("train", ())
    )
    return "eval" in module.calls_by_name or any(is_flagged)
