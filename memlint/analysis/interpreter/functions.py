"""Follows a call into a function of the project."""

from __future__ import annotations

from collections.abc import Callable

from memlint.analysis import hints
from memlint.analysis.classes import ClassValue, is_abstract
from memlint.analysis.context import Frame, Grad, Loop, Repetition, Root
from memlint.analysis.events import Call
from memlint.analysis.interpreter import control, expressions, grad_mode, instances, items, names, statements
from memlint.analysis.interpreter.machine import Flow, Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import Closure, Container, Instance, Link, Value, identity
from memlint.models import torch_names
from memlint.models.schema import Kind
from memlint.source import nodes as n

MAX_DEPTH = 10
FUEL_FOR_ROOT = 2500
"""Statements. All limits count work, never time, so that results repeat."""
_FUEL_FOR_IMPORTED_CALL = 150
_FUEL_IN_OTHER_FILES = {False: 160, True: 450}
"""For all calls into other files under one root: outside loops, and in them."""
_MOST_TIMES_FOLLOWED = 8
_SMALL_FUNCTION = 500
"""Characters. Meters, buffers and converters are this small, and are followed however often they are called."""
_CONVERSIONS = ("cpu", "detach", "item", "numpy", "tolist")
_ANNOTATED_KINDS = {
    "Tensor": Kind.TENSOR,
    "ndarray": Kind.ARRAY,
    "DataLoader": Kind.LOADER,
    "Dataset": Kind.DATASET,
    "Optimizer": Kind.OPTIMIZER,
    "PreTrainedModel": Kind.MODULE,
    "LightningModule": Kind.MODULE,
    **dict.fromkeys(("int", "float", "str", "bool"), Kind.PLAIN),
}


def can_follow(m: Machine, closure: Closure, call: Call) -> bool:
    function = closure.function
    under_way = [each for each in m.context.frames() if each.scope is function.scope]
    if under_way and not (len(under_way) == 1 and _goes_into_a_container(under_way[0])):
        return False
    if closure.frame.module is not m.project.home and not _is_worth_another_file(m, closure, call):
        return False
    call.limit = _limit_reached(m, closure, call)
    if call.limit is not None and m.context.forward is None and any(map(_is_tensor_or_model, call.values)):
        m.reach_limit(call.limit, call.node)
    return call.limit is None


def _goes_into_a_container(frame: Frame) -> bool:
    """A converter calls itself for each entry, as `to_device` does."""
    return frame.scope.mentions("isinstance") and any(isinstance(each, Container) for each in frame.arguments)


def _is_worth_another_file(m: Machine, closure: Closure, call: Call) -> bool:
    """A helper without a loop, and without a caller, that passes on no tensor or model, learns nothing from it."""
    root = m.context.root
    if root.function is None or root.hook or root.function.scope.has_loop or closure.function in m.homes_of_wanted:
        return True
    if root.module is not m.project.home or root.function.name.name == "__init__" or m.is_in_written_loop():
        return True
    if root.function.scope.mentions("backward"):  # a training step
        return True
    if not closure.function.parameters:  # it sets something up, or builds it from nothing
        return True
    if _size(closure.function) < _SMALL_FUNCTION and any(each.kind is Kind.ARRAY for each in call.values):
        return "torch" in closure.frame.module.imported_packages  # it may make a tensor of it
    if not root.module.imported_packages.isdisjoint(torch_names.WEB_FRAMEWORKS):  # each request runs it
        return True
    return _leads_to_a_loop(m, root.function) or any(
        map(_is_tensor_or_model, filter(None, [closure.receiver, *call.values]))
    )


def _leads_to_a_loop(m: Machine, function: n.Function) -> bool:
    return not m.project.home.looping_names.isdisjoint(map(n.last_name, function.scope.calls))


def _is_tensor_or_model(value: Value) -> bool:
    is_output = value.call is not None and value.effect is not None
    return is_output or identity(value).kind in (Kind.TENSOR, Kind.MODULE, Kind.LOADER) or value.may_be_module


def _caller(m: Machine, function: n.Function) -> tuple[n.Function, n.Scope, Root | None]:
    """A function that is run again through its own callers must see as much as it did alone."""
    is_run_again = any(each.function in m.homes_of_wanted for each in m.context.frames())
    return function, m.context.frame.scope, m.context.root if is_run_again else None


def _limit_reached(m: Machine, closure: Closure, call: Call) -> str | None:
    """What the limit on work that forbids this call leaves out."""
    function, frame, is_small = closure.function, m.context.frame, _size(closure.function) < _SMALL_FUNCTION
    if frame.depth >= MAX_DEPTH:
        return f"calls more than {MAX_DEPTH} deep were not followed"
    if m.fuel <= (-FUEL_FOR_ROOT if function in m.homes_of_wanted else 0):
        return "the later calls of a long run were not followed"
    if function in m.homes_of_wanted:
        return None
    is_new_caller = frame.module is m.project.home and _caller(m, function) not in m.followed_from
    if not is_small and not is_new_caller and m.times_followed[function] >= _MOST_TIMES_FOLLOWED:
        return f"a function was followed for only {_MOST_TIMES_FOLLOWED} of its calls"
    if closure.frame.module is m.project.home:
        return None
    # Set-up code must not use up what the training loop needs, so each has its own share.
    is_in_loop = m.is_in_written_loop()
    if is_new_caller and is_in_loop and any(identity(each).kind is Kind.MODULE for each in call.values):
        return None
    is_spent = m.spent_in_other_files[is_in_loop] > _FUEL_IN_OTHER_FILES[is_in_loop] * (1 + is_small)
    if is_spent or not (_is_central(m, frame) or m.fuel > m.allowance - is_small * _FUEL_FOR_IMPORTED_CALL):
        return "calls into other files were followed only in part"
    return None


def _size(function: n.Function) -> int:
    first = function.body[0]
    has_docstring = isinstance(first, n.Evaluate) and isinstance(first.values[0], n.Literal)
    return function.end - (first.end if has_docstring else function.header_end)


def _is_central(m: Machine, frame: Frame) -> bool:
    return frame.module is m.project.home or frame.caller is None or frame.function in m.homes_of_wanted


def follow(m: Machine, closure: Closure, call: Call) -> Value:
    if is_abstract(closure.function) or not can_follow(m, closure, call):
        return not_followed(m, closure, call)
    if _is_central(m, m.context.frame):
        m.allowance = m.fuel - _FUEL_FOR_IMPORTED_CALL
    m.times_followed[closure.function] += 1
    m.followed_from.add(_caller(m, closure.function))
    call.followed = closure.function
    m.trace.followed.append(call)
    frame = _new_frame(m, closure)
    frame.caller, frame.call, frame.depth = m.context, call, m.context.frame.depth + 1
    if frame.module is not m.project.home:
        m.spent_in_other_files[m.is_in_written_loop()] += closure.function.scope.statements
    call.result = _run(m, closure, frame, call)
    return call.result


def not_followed(m: Machine, closure: Closure, call: Call) -> Value:
    call.result = m.make(Kind.UNKNOWN, Link.OPAQUE, Op.CALL, call.values, call.node)
    call.result.call, call.method = call, closure.function.name.name
    call.receiver, call.skipped = closure.receiver, closure.function
    m.trace.calls[call.method].append(call)
    scope = closure.function.scope
    may_differentiate = any(hints.suggests(each, hints.DIFFERENTIATING) for each in (call.method, *scope.attributes))
    for value in call.values:
        m.touch(m.trace.escapes if may_differentiate else m.trace.handed_on, value, call.node)
        if hints.suggests(call.method, hints.FREEZING):
            identity(value).is_frozen = True
    return call.result


def enter_without_caller(m: Machine, closure: Closure, arguments: list[Value] | None = None) -> Frame:
    """Run a function on the given first arguments, and unknown ones for the rest."""
    frame = _new_frame(m, closure)
    frame.depth = m.context.frame.depth + 1
    call = Call(closure.function, m.context, m.tick(), arguments or [], {}, [])
    _run(m, closure, frame, call, has_caller=False)
    return frame


def call_back(
    m: Machine, closure: Closure, call: Call, repetition: Repetition, arguments: Callable[[], list[Value]] = list
) -> Value:
    """Follow a function that a library will call again and again, each time with new arguments."""
    results: list[Value] = []
    loop = Loop(repetition, call.node, m.context, iterable=closure)
    control.repeat(m, loop, lambda: results.append(follow(m, closure, call.with_arguments(arguments()))))
    return results[0]


def _new_frame(m: Machine, closure: Closure) -> Frame:
    return Frame(closure.frame.module, closure.function.scope, closure.frame, receiver=closure.receiver)


def _run(m: Machine, closure: Closure, frame: Frame, call: Call, has_caller: bool = True) -> Value:
    function, outer = closure.function, m.context
    if outer.root.counts:
        m.trace.reached.setdefault(function, []).append(outer.root)
        m.trace.frames.setdefault(function, []).append(frame)
    decorators = grad_mode.decorators_of(m, closure)
    decorated = grad_mode.set_by_decorators(m, decorators)
    if decorated is None and _may_run_without_grad(m, closure, call):
        decorated = Grad.UNKNOWN
    m.context = frame.start = outer._replace(frame=frame, grad=decorated or outer.grad)
    _bind_parameters(m, closure, frame, call, has_caller)
    if function.scope.yields:
        frame.yielded = m.container("iterator", function.name)
    if statements.execute_block(m, function.body) is Flow.NEXT:
        frame.returns.append(m.constant(None, function.name))
    frame.result = frame.yielded or m.join(frame.returns, function.name)
    if frame.yielded is not None and frame.yielded.grad_at_yield is outer.grad:
        frame.yielded.grad_at_yield = None
    if decorated is not None or frame.yielded is not None:
        m.switch_grad(outer.grad)
    m.leave(outer)
    if has_caller and any(_converts_results(each) for _, each in decorators):
        return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (frame.result,), call.node)
    return frame.result


def _converts_results(decorator: Value) -> bool:
    """Its wrapper is not followed."""
    scopes = decorator.function.scope.walk() if isinstance(decorator, Closure) else ()
    words = (word for each in scopes for word in each.attributes | each.names)
    return any(each in _CONVERSIONS or hints.suggests(each, hints.CUTTING) for each in words)


def _may_run_without_grad(m: Machine, closure: Closure, call: Call) -> bool:
    if m.context.grad is not Grad.ON:
        return False
    is_wrapped = closure.function.name.name in closure.frame.module.wrapped_in_a_switch
    if isinstance(closure.receiver, Instance) and (found := closure.receiver.of.find("__init_subclass__")):
        is_wrapped |= isinstance(found[1], n.Function) and any(
            map(found[1].scope.mentions, torch_names.GRAD_SWITCH_WORDS)
        )
    return is_wrapped or (closure.function.scope.yields and _may_be_drawn_without_grad(m, call))


def _may_be_drawn_without_grad(m: Machine, call: Call) -> bool:
    """A generator runs in the mode of whoever draws from it, which may be a later statement of the caller."""
    frame = m.context.frame
    if not isinstance(call.node, n.Call) or not any(map(frame.scope.mentions, torch_names.GRAD_SWITCH_WORDS)):
        return False
    statements = frame.module.tree.statements_around(call.node.start)[-1:]
    return any(isinstance(each, n.Assign) and each.value is call.node for each in statements)


def _bind_parameters(m: Machine, closure: Closure, frame: Frame, call: Call, has_caller: bool) -> None:
    positional = [closure.receiver, *call.arguments] if closure.receiver is not None else list(call.arguments)
    keywords = dict(call.keywords)
    for parameter in closure.function.parameters:
        value: Value
        if parameter.star:
            value = _variadic(m, parameter, positional, keywords, call.spread) if has_caller else m.unknown(parameter)
            positional = []
        elif positional and not parameter.keyword_only:
            value = positional.pop(0)
        elif parameter.name in keywords:
            value = keywords.pop(parameter.name)
        elif has_caller and parameter.default is not None and not call.spread:
            value = _default(m, closure, parameter.default)
        else:
            value = m.make(Kind.UNKNOWN, Link.OPAQUE if call.spread else Link.CUT, Op.PARAMETER, call.spread, parameter)
            if parameter.default is not None:
                value.default = _default(m, closure, parameter.default)
        if parameter.annotation is not None and value.op in (Op.PARAMETER, Op.PART, Op.UNKNOWN, Op.CALL):
            value = apply_annotation(m, value, parameter.annotation)
        m.variable(frame, parameter.name).value = value
        frame.arguments.append(value)


def _variadic(
    m: Machine, parameter: n.Parameter, positional: list[Value], keywords: dict[str, Value], spread: list[Value]
) -> Value:
    if parameter.star == "*":
        container = items.sequence(m, "tuple", positional, parameter)
    else:
        container = m.container("dict", parameter)
        for name, value in keywords.items():
            items.put(m, container, name, value, parameter)
    for value in spread:
        are_entries = value.op is Op.REST and parameter.star == "**"  # of a dict in view, under keys that are not
        items.add(
            m, container, value if are_entries else m.make(Kind.UNKNOWN, Link.OPAQUE, Op.UNKNOWN, (value,), parameter)
        )
    return container


def _default(m: Machine, closure: Closure, node: n.Expression) -> Value:
    if isinstance(node, n.Literal):
        return m.constant(node.value, node)
    with m.back_in(m.context._replace(frame=closure.frame)):
        return expressions.evaluate(m, node)


def apply_annotation(m: Machine, value: Value, annotation: n.Expression) -> Value:
    """Take an annotation's word for a value that is otherwise unknown."""
    if isinstance(annotation, n.Binary):  # `Tensor | None`
        annotation = annotation.left
    elif isinstance(annotation, n.Subscript) and n.last_name(annotation.base) == "Optional":
        annotation = annotation.index
    if value.kind is not Kind.UNKNOWN or value.link not in (Link.CUT, Link.OPAQUE, Link.PART):
        return value
    name = n.last_name(annotation)
    if name == "Module":
        value.may_be_module = True
    elif name in _ANNOTATED_KINDS and (value.op is Op.PARAMETER or _ANNOTATED_KINDS[name] is not Kind.PLAIN):
        value.kind = _ANNOTATED_KINDS[name]
    elif value.op is Op.PARAMETER and isinstance(annotation, n.Name):
        module = m.context.frame.module
        is_imported = name in module.tree.scope.imports and _calls_a_method_of(m.context.frame, value)
        is_class = is_imported or isinstance(module.top_level_bindings.get(name), n.Class)
        if is_class and isinstance(of := names.load(m, annotation), ClassValue):
            if not _only_describes_a_module(of):
                return instances.typical_instance(m, of)
            value.may_be_module = True
    return value


def _only_describes_a_module(of: ClassValue) -> bool:
    is_protocol = "Protocol" in map(n.last_name, of.definition.bases)
    return is_protocol and any(map(of.find, ("forward", *torch_names.MODULE_EVIDENCE)))


def _calls_a_method_of(frame: Frame, parameter: Value) -> bool:
    """Or the parameter itself, or keeps it for later. Only then is its class worth opening another file for."""
    name = parameter.node.name if isinstance(parameter.node, n.Parameter) else None
    callees = (each.callee.base if isinstance(each.callee, n.Attribute) else each.callee for each in frame.scope.calls)
    return frame.name == "__init__" or any(n.dotted_name(each) == name for each in callees)
