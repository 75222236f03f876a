"""Runs a module body or a function without a caller."""

from __future__ import annotations

from memlint.analysis import hints
from memlint.analysis.classes import ClassValue
from memlint.analysis.context import Branch, Frame, Grad, Loop, Repetition, Root
from memlint.analysis.events import Backward, Call
from memlint.analysis.interpreter import control, functions, instances, items, statements
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.syntax import is_literal
from memlint.analysis.values import Cell, Closure, Container, Instance, Item, Link, Value, options
from memlint.models import torch_names
from memlint.models.schema import Hook, Kind
from memlint.source import nodes as n


def run_module(m: Machine, module: Module, more_fuel: int = 0) -> Root:
    frame = m.module_frame(module)
    assert frame.start is not None
    root = Root(module, None)
    m.trace.roots.append(root)
    m.refuel(functions.FUEL_FOR_ROOT + len(module.document.text) // 40, more_fuel)
    with m.back_in(frame.start._replace(root=root)):
        statements.execute_block(m, module.tree.body)
        if m.context.grad is not Grad.ON:  # turned off for good, so also for every function that runs later
            frame.start = frame.start._replace(grad=m.context.grad)
    return root


def run_function(m: Machine, closure: Closure) -> Root | None:
    """Run it as one pass of a loop of its own, from the state that constructors leave, and restore that state."""
    function, module, receiver = closure.function, closure.frame.module, closure.receiver
    m.refuel(functions.FUEL_FOR_ROOT + (function.end - function.start) // 40)
    if isinstance(receiver, Instance) and function.name.name == "__init__":
        instances.finish_construction(receiver)
        return next(iter(m.trace.reached.get(function, ())), None)
    root = Root(module, function, callers_unknown=function in m.called_back_in_any_mode)
    start = m.module_frame(module).start
    assert start is not None
    grad = Grad.UNKNOWN if _is_written_under_a_switch(module, function) else start.grad
    if isinstance(receiver, Instance):
        root.hook = receiver.of.hook(function.name.name)
        root.is_forward = receiver.kind is Kind.MODULE and function.name.name == "forward"
        grad = Grad.OFF if _set_up_turns_grad_off(receiver.of) else grad
        root.has_unseen_base = receiver.of.may_be_called_unseen and root.hook is None
    elif isinstance(owner := m.latest_definitions.get(function.owner or function), ClassValue):
        root.hook = owner.hook(function.name.name)
    if root.hook is not None and not root.hook.grad:
        grad = Grad.OFF
    m.trace.roots.append(root)
    context = start._replace(root=root, grad=grad, loop=m.world, branch=Branch(function, 0, None))
    backwards = len(m.trace.backwards)
    with m.undone(context) as changes:
        control.repeat(m, Loop(Repetition.ROOT, function, context), lambda: _enter(m, closure, root))
    if any(each.context.root is root for each in m.trace.backwards[backwards:]):
        root.has_unseen_base = False  # what trains is called with grad on
    elif _is_in_a_plugin(m, module):
        root.callers_unknown = True
    _remember(m, changes)
    return root


def _is_written_under_a_switch(module: Module, function: n.Function) -> bool:
    """A callback that stands under `no_grad` is mostly called there too."""
    blocks = (each for each in module.tree.statements_around(function.start) if isinstance(each, n.With))
    return any(n.last_name(manager) in torch_names.GRAD_SWITCH_WORDS for each in blocks for manager, _ in each.items)


def _set_up_turns_grad_off(of: ClassValue) -> bool:
    """For the whole thread, and so for every method."""
    methods = (method for _, method in of.methods() if hints.suggests(method.name.name, hints.STARTING_UP))
    statements = (each for method in methods for each in method.body if isinstance(each, n.Evaluate))
    calls = (each.values[0] for each in statements if isinstance(each.values[0], n.Call))
    flags = [each.argument("mode", 0) for each in calls if n.last_name(each) == "set_grad_enabled"]
    return bool(flags) and all(each is not None and is_literal(each.value, False) for each in flags)


def _is_in_a_plugin(m: Machine, module: Module) -> bool:
    """Of ComfyUI, which runs its nodes without grad. Such a package names them in its `__init__.py`."""
    listing = m.project.index.mentioning("NODE_CLASS_MAPPINGS")
    return any(each.name == "__init__.py" and each.parent in module.path.parents for each in listing)


def _enter(m: Machine, closure: Closure, root: Root) -> None:
    arguments: list[Value] = []
    if root.is_forward:
        m.context = m.context._replace(forward=Call(closure.function, m.context, m.tick(), [], {}, []))
        if len(closure.function.parameters) > 1 and not (first := closure.function.parameters[1]).star:
            arguments = [m.make(Kind.UNKNOWN, Link.SAME, Op.ACTIVATION, (), first)]
    if root.hook is not None:
        arguments = _arguments_of_hook(m, closure, root.hook)
    root.frame = _call_as(m, closure, root.hook, arguments)


def _arguments_of_hook(m: Machine, closure: Closure, hook: Hook) -> list[Value]:
    receiver, parameters = closure.receiver, closure.function.parameters[closure.receiver is not None :]
    given = zip(hook.arguments, parameters, strict=False)
    arguments = [m.make(kind, Link.CUT, Op.PARAMETER, (), parameter) for kind, parameter in given]
    if hook.after is None or not isinstance(receiver, Instance):
        return arguments
    earlier = instances.class_member(m, receiver.of, hook.after, closure.function.name, receiver)
    if not isinstance(earlier, Closure):
        return arguments
    earlier_hook = receiver.of.hook(hook.after)
    result = _call_as(m, earlier, earlier_hook, []).result
    assert result is not None
    is_objective = earlier_hook is not None and earlier_hook.differentiates == "return"
    return [_without_objective(m, result) if is_objective else result, *arguments[1:]]


def _without_objective(m: Machine, result: Value) -> Value:
    """A framework detaches the loss before it hands the result on, and leaves the other entries as they are."""
    outputs = m.container("dict", result.node)
    for each in options(result):
        if isinstance(each, Container) and each.shape == "dict":
            items.merge(m, outputs, each, result.node)
    outputs.inputs = [each for each in outputs.inputs if each is not _objective(m, outputs)]
    items.put(m, outputs, "loss", m.make(Kind.TENSOR, Link.CUT, "detach", (), result.node), result.node)
    return outputs


def _call_as(m: Machine, closure: Closure, hook: Hook | None, arguments: list[Value]) -> Frame:
    frame = functions.enter_without_caller(m, closure, arguments)
    assert frame.result is not None and frame.start is not None
    if hook is not None and hook.differentiates == "return":
        objectives = [_objective(m, each) for each in options(frame.result)]
        m.trace.backwards.append(Backward(closure.function.name, frame.start, m.tick(), objectives, None))
    else:
        m.touch(m.trace.returns, frame.result, closure.function.name)
    return frame


def _objective(m: Machine, result: Value) -> Value:
    if not isinstance(result, Container):
        return result
    key = "loss" if result.shape == "dict" else 0
    return items.part(m, result, key, result.node) if Item(key) in (result.cells or ()) else result


def _remember(m: Machine, changes: dict[Cell, Value]) -> None:
    """Let every other root see what this one may leave behind."""
    for cell, value in changes.items():
        m.left_behind.setdefault(cell, []).append(value)


def close_world(m: Machine) -> None:
    for cell, carried in m.world.carried.items():
        carried.inputs[1:] = m.left_behind.get(cell, ())
        for part in carried.parts.values():
            part.inputs[1:] = [m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, carried.inputs[1:], carried.node)]


def closure_of(m: Machine, function: n.Function, receiver: Instance | None = None) -> Closure | None:
    """The function as it would be called from outside. It must be one of the checked file's, or a wanted one."""
    module = m.homes_of_wanted.get(function, m.project.home)
    return closure_in(m, module, function, receiver)


def closure_in(m: Machine, module: Module, function: n.Function, receiver: Instance | None = None) -> Closure | None:
    definition = _definition(m, module, function.owner or function)
    if not isinstance(definition, ClassValue):
        return definition if isinstance(definition, Closure) else None
    decorators = {n.last_name(each) for each in function.decorators}
    bound: Value | None = None
    if "staticmethod" not in decorators:
        bound = definition if "classmethod" in decorators else receiver or instances.typical_instance(m, definition)
    return Closure(function, definition.frame, definition.context, bound)


def _definition(m: Machine, module: Module, node: n.Function | n.Class) -> Value | None:
    if node not in m.latest_definitions:
        start = m.module_frame(module).start
        assert start is not None
        with m.back_in(start._replace(root=m.set_up_root, frame=_stand_in_frame(m, module, node.scope.parent))):
            statements.execute(m, node)
    return m.latest_definitions.get(node)


def _stand_in_frame(m: Machine, module: Module, scope: n.Scope | None) -> Frame:
    """A frame for a definition that no run has reached. What the functions around it assign is unknown."""
    if scope is None or scope.parent is None:
        return m.module_frame(module)
    enclosing = _stand_in_frame(m, module, scope.parent)
    return Frame(module, scope, enclosing, start=enclosing.start)
