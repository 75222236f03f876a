"""Methods of objects that are not the project's: containers, tensors, optimizers, and the unknown."""

from __future__ import annotations

from memlint.analysis import hints
from memlint.analysis.context import Loop, Repetition
from memlint.analysis.events import Call
from memlint.analysis.interpreter import (
    attributes,
    calls,
    control,
    functions,
    grad_mode,
    items,
    modelled,
    modules,
    tensors,
)
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Closure,
    Constant,
    Container,
    Instance,
    Link,
    Value,
    birth,
    given_name,
    literal,
    options,
    plain,
)
from memlint.models import operations
from memlint.models.schema import NO_MODEL, Kind, Tag
from memlint.source import nodes as n

_APPENDS = frozenset({"append", "appendleft", "insert", "put"})
_EXTENDS = frozenset({"extend", "extendleft"})
_REMOVALS = frozenset({"pop", "popleft", "popitem", "clear"})
_STEP_IS_NO_UPDATE = ("gym.", "gymnasium.", "diffusers.", "torch.optim.lr_scheduler.")
_FOR_EACH_ROW = frozenset({"apply", "progress_apply", "map"})
_VIEWS = frozenset({"items", "values", "keys"})


def call(m: Machine, base: Value, name: str, call: Call, *, may_be_attribute: bool = True) -> Value:
    call.method, call.receiver = name, base
    m.trace.calls[name].append(call)
    holder = plain(base)
    is_assigned = holder.cells is not None and name in holder.cells and bool(holder.cells[name].writes)
    if holder.kind is Kind.PLAIN and not isinstance(holder, Constant) and holder is base and not is_assigned:
        result: Value | None = m.plain_value(call.node, Op.TEXT, [base, *call.values])
    elif isinstance(literal(base), str):
        result = m.plain_value(call.node, Op.TEXT, call.values)
    elif isinstance(holder, Container):
        result = _container_method(m, base, name, call)
    else:
        call.model = modelled.method_model(m, base, name)
        result = (
            _modelled_method(m, base, name, call)
            or _training_method(m, base, name, call)
            or modules.call_method(m, base, name, call)
            or (base if holder.kind is Kind.OBJECT and name in operations.MOVES else None)
            or (None if holder.kind is Kind.OBJECT else tensors.call_method(m, base, name, call))
            or (None if holder.kind in (Kind.MODULE, Kind.ARRAY) else _container_method(m, base, name, call))
        )
    if holder.kind is Kind.ARRAY and name in _FOR_EACH_ROW and isinstance(function := call.argument(0), Closure):
        _apply_to_rows(m, base, function, call)
    if result is None:
        result = _unknown_method(m, base, name, call, may_be_attribute)
    if call.result is None:
        call.result = result
    if result.call is None and result.node is call.node:
        result.call = call
    return result


def _apply_to_rows(m: Machine, table: Value, function: Closure, call: Call) -> None:
    """pandas keeps what the function returns for each row, be it a tensor."""
    column, loop = m.container("list", call.node), Loop(Repetition.WRITTEN, call.node, m.context, iterable=table)

    def one_row() -> None:
        loop.element = items.element(m, table, call.node)
        result = functions.follow(m, function, Call(call.node, m.context, m.tick(), [loop.element], {}, []))
        items.append(m, column, result, call.node, call.node)

    control.repeat(m, loop, one_row)


def _is_assigned(m: Machine, call: Call) -> bool:
    """A backward pass gives nothing back, as the `backward` of a flow or of an augmentation does."""
    statement = m.context.frame.module.statement_at(call.node)
    return isinstance(statement, n.Assign) and statement.value is call.node and not _names_a_loss(call.node)


def _names_a_loss(call: n.Node) -> bool:
    return any(hints.suggests(n.last_name(e), hints.LOSS) for e in n.descendants(call) if isinstance(e, n.Expression))


def _training_method(m: Machine, base: Value, name: str, call: Call) -> Value | None:
    first = call.argument(0, "loss", "closure")
    if name == "backward" and not (first is not None and _is_assigned(m, call)):
        # `loss.backward(gradient)`, or `accelerator.backward(loss)`: which one is told by what has a graph.
        is_tensor = first is None or base.kind is Kind.TENSOR or base.link in (Link.COMPUTED, Link.APPLIED)
        tensors.backward(m, [base] if is_tensor or first is None else [first, base], call)
        return m.constant(None, call.node)
    if name == "step" and isinstance(first, Closure) and not first.function.parameters:
        return functions.call_back(m, first, call, Repetition.CALLBACK)
    if name in ("enter_context", "__enter__"):
        if (mode := grad_mode.inside(m, first or base, call.node)) is not None:
            m.switch_grad(mode)
        return first or base
    return None


def _modelled_method(m: Machine, base: Value, name: str, call: Call) -> Value | None:
    model = call.model
    # Many things besides a `GradScaler` have a `scale`.
    if model is NO_MODEL or (name == "scale" and plain(base).kind is not Kind.OBJECT):
        return None
    if (result := modelled.apply_effects(m, call)) is not None:
        return result
    if model.keeps or model.sums:
        return m.constant(None, call.node)
    if model.returns is None:
        return None
    result = m.make(model.returns, Link.CUT, Op.LIBRARY, call.values, call.node)
    result.made_by, result.model = name, model
    modelled.set_up(m, result, call)
    return result


def _container_method(m: Machine, base: Value, name: str, call: Call) -> Value | None:
    node, first = call.node, call.argument(0)
    is_container = any(isinstance(each, Container) for each in options(base))
    if name == "put" and _is_queue(base):
        return None  # its reader empties it
    if first is not None and (name in _APPENDS or (name == "add" and is_container)):
        if len(call.arguments) > 1 + (name == "insert") and not is_container:
            return None  # a buffer class of its own
        items.append(m, base, call.arguments[name == "insert" and -1], node, tensors.receiver_node(call))
        return m.constant(None, node)
    if first is not None and name in _EXTENDS:
        items.append(m, base, items.element(m, first, node), node, tensors.receiver_node(call))
        return m.constant(None, node)
    if name in ("get", "get_nowait") and first is None and _is_queue(base):
        return m.make(Kind.UNKNOWN, Link.CUT, Op.ELEMENT, (), node)
    if name in ("next", "__next__") and first is None:
        return items.element(m, base, node)
    if name in _VIEWS and first is None:
        return m.make(Kind.CONTAINER, Link.CUT if name == "keys" else Link.SAME, Op(name), (base,), node)
    if name in _REMOVALS:
        result = items.load(m, base, first, node) if first is not None else items.contents(m, base, node)
        items.remove(m, base, first, node)
        return result
    if first is not None and (name == "get" or name == "setdefault"):
        return _get(m, base, first, name == "setdefault", call)
    if not is_container:
        return None
    if name == "_asdict":  # a record has its values under their names already
        return base
    if name == "update":
        for holder in options(base):
            if first is not None:
                items.merge(m, holder, first, node)
            for key, value in call.keywords.items():
                items.put(m, holder, key, value, node)
        return m.constant(None, node)
    if name == "copy" and isinstance(holder := plain(base), Container):
        if holder.shape != "dict":
            return items.copy_of(m, holder.shape, base, node)
        items.merge(m, copy := m.container("dict", node), base, node)
        return copy
    return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.METHOD, [base, *call.values], node)


def _is_queue(value: Value) -> bool:
    return any(hints.suggests(each, hints.QUEUE) for each in (plain(value).made_by, given_name(plain(value))))


def _get(m: Machine, base: Value, key: Value, keeps_default: bool, call: Call) -> Value:
    default, holder = call.argument(1), plain(base)
    if keeps_default and isinstance(default, Container):
        default.node, default.context = holder.node, birth(holder)  # it is made once, and lives as long
        default.table = holder
        items.add(m, holder, default)
        return default
    return items.load(m, base, key, call.node)


def _unknown_method(m: Machine, base: Value, name: str, call: Call, may_be_attribute: bool) -> Value:
    holder = plain(base)
    is_attribute = holder.cells is not None and name in holder.cells and bool(holder.cells[name].writes)
    if Tag.REPORTS in call.model.tags and not is_attribute:
        return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.METHOD, [base], call.node)
    is_own = all(isinstance(each, Instance) for each in options(holder))
    is_library_object = holder.kind not in (Kind.UNKNOWN, Kind.MODULE, Kind.TENSOR) and not is_own
    if (is_library_object and not is_attribute and not isinstance(holder, Constant)) or holder.kind is Kind.TENSOR:
        may_update = name == "step" or hints.suggests(name, hints.DIFFERENTIATING)
        if may_update and holder.kind in (Kind.OPTIMIZER, Kind.OBJECT):
            for value in call.values if not holder.made_by.startswith(_STEP_IS_NO_UPDATE) else ():
                m.touch(m.trace.escapes, value, call.node)
        kind = holder.kind if holder.kind in (Kind.ARRAY, Kind.OBJECT) else Kind.UNKNOWN
        return m.make(kind, Link.CUT if kind is Kind.ARRAY else Link.OPAQUE, Op.METHOD, [base, *call.values], call.node)
    if not may_be_attribute:
        return modules.apply(m, m.unknown(call.node), call, base)
    callee = attributes.load(m, base, name, call.node)
    if any(each.op is Op.PART for each in options(callee)):
        return modules.apply(m, callee, call, base)
    own = Call(call.node, m.context, call.time, call.arguments, call.keywords, call.spread)
    return calls.call_value(m, callee, own)
