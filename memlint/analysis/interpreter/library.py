"""Calls of builtins and library functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from memlint.analysis import hints
from memlint.analysis.events import Call
from memlint.analysis.interpreter import (
    attributes,
    calls,
    conditions,
    grad_mode,
    instances,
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
    Partial,
    RecordType,
    Reference,
    Value,
    identities,
    literal,
    nearby,
    options,
    plain,
)
from memlint.models import operations, torch_names
from memlint.models.operations import Effect
from memlint.models.schema import Kind, Tag
from memlint.source import nodes as n

Handler = Callable[[Machine, Call], "Value | None"]
_ANY_ATTRIBUTE = ...
_TRANSFORMS = {"clip.load": 1, "open_clip.create_model_from_pretrained": 1, "open_clip.create_model_and_transforms": 2}
"""How many these return after the model."""
_PLAIN_BUILTINS = frozenset(
    {"len", "int", "float", "str", "bool", "print", "repr", "format", "round", "id", "hasattr", "any", "all", "open"}
)


def call(m: Machine, call: Call) -> Value:
    m.trace.calls[call.name.rpartition(".")[2]].append(call)
    call.model = model = m.library.call(call.name)
    handler = _range if Tag.COUNTS in model.tags else _HANDLERS.get(call.name)
    result = (handler or modelled.apply_effects)(m, call) or _tensor_function(m, call) or _other(m, call)
    call.result = result
    if result.call is None and result.node is call.node:
        result.call = call
    if result.call is call and not result.made_by:
        result.made_by, result.model = call.name, model
    return result


def _tensor_function(m: Machine, call: Call) -> Value | None:
    namespace, _, name = call.name.rpartition(".")
    if name in operations.TYPED_CONSTRUCTORS and namespace in ("torch", "torch.cuda"):
        keeps_graph = (
            name in ("Tensor", "FloatTensor") and bool(call.arguments) and conditions.is_tensor(call.arguments[0])
        )
        return m.make(Kind.TENSOR, Link.SAME if keeps_graph else Link.CUT, "tensor", call.arguments[:1], call.node)
    if namespace not in operations.FUNCTION_NAMESPACES or not call.values:
        return None
    effect = operations.EFFECTS.get(name)
    if effect is None and namespace in operations.ALWAYS_DIFFERENTIABLE_NAMESPACES:
        effect = Effect.COMPUTE
    return None if effect is None else tensors.operate(m, name, effect, call.arguments, call)


def _other(m: Machine, call: Call) -> Value:
    name, node = call.name, call.node
    if name in _PLAIN_BUILTINS:
        return m.plain_value(node, Op.LEN if name == "len" else Op.PLAIN, call.values)
    kind, last_name = call.model.returns or Kind.UNKNOWN, name.rpartition(".")[2]
    if Tag.NEEDS_NO_GRAPH in call.model.tags:
        m.trace.made_arrays += call.arguments[:1]
    if kind is Kind.DISTRIBUTION:
        return m.make(kind, Link.SAME, Op.LIBRARY, call.values, node)
    if kind is Kind.OBJECT and name.startswith("torch") and last_name.islower():
        kind = Kind.UNKNOWN
    if kind in (Kind.UNKNOWN, Kind.OBJECT) and not name.startswith("torch."):
        may_differentiate = Tag.MAY_DIFFERENTIATE in call.model.tags or hints.suggests(last_name, hints.DIFFERENTIATING)
        for value in call.values if may_differentiate else ():
            m.touch(m.trace.escapes, value, node)
        if hints.suggests(last_name, hints.EVALUATION | {"evaluator"}):  # it may call them without grad
            given = (each.made.arguments[0] if isinstance(each, Partial) else each for each in call.values)
            m.called_back_in_any_mode.update(each.function for each in given if isinstance(each, Closure))
        for each in (
            identities(call.arguments[0]) if call.arguments and hints.suggests(last_name, hints.FREEZING) else ()
        ):
            each.is_frozen = True
    is_cut = call.model.grad is False or (kind not in (Kind.UNKNOWN, Kind.OBJECT) and not name.startswith("random."))
    result = m.make(kind, Link.CUT if is_cut else Link.OPAQUE, Op.LIBRARY, call.values, node)
    modelled.set_up(m, result, call)
    return result


def _record_type(m: Machine, call: Call) -> Value | None:
    given = call.argument(1, "field_names", "fields")
    if isinstance(text := literal(given), str):
        return RecordType(text.replace(",", " ").split(), call.node, m.context)
    entries = given.inputs if isinstance(given, Container) and given.length else []
    names = [literal(each.inputs[0] if isinstance(each, Container) and each.length else each) for each in entries]
    is_known = bool(names) and all(isinstance(each, str) for each in names)
    return RecordType(list(map(str, names)), call.node, m.context) if is_known else None


def _grad_switch(m: Machine, call: Call) -> Value:
    first = call.argument(0)
    return first if isinstance(first, Closure) else grad_mode.switch(m, call)


def _variable(m: Machine, call: Call) -> Value:
    data = call.argument(0, "data")
    result = m.make(Kind.TENSOR, Link.CUT, "detach", [data] if data else [], call.node)
    if (flag := call.argument(1, "requires_grad")) is not None:
        tensors.set_requires_grad(m, result, flag, call.node)
    return result


def _parameter(m: Machine, call: Call) -> Value:
    result = m.make(Kind.TENSOR, Link.SAME, Op.WEIGHTS, (), call.node)
    flag = call.argument(1, "requires_grad")
    result.requires_grad = flag is None or literal(flag) is True
    return result


def _hub_model(m: Machine, call: Call) -> Value:
    """YOLO's comes in a wrapper that turns grad off."""
    model, repository = _other(m, call), literal(call.argument(0, "repo_or_dir"))
    is_wrapped = "autoshape" not in call.keywords or literal(call.keywords["autoshape"]) is True
    model.is_frozen = is_wrapped and isinstance(repository, str) and repository.startswith("ultralytics/yolov")
    return model


def _backward(m: Machine, call: Call) -> Value:
    tensors.backward(m, call.values[1:2] if ".distributed." in call.name else call.values[:1], call)
    return m.constant(None, call.node)


def _gradients(m: Machine, call: Call) -> Value:
    objectives = [each for each in [call.argument(0, "outputs")] if each is not None]
    tensors.backward(m, objectives, call, fills_grad=False)
    if (inputs := call.argument(1, "inputs")) is not None:
        m.touch(m.trace.grad_reads, inputs, call.node)
    records = literal(call.keywords.get("create_graph", m.constant(False, call.node))) is not False
    result = m.container("tuple", call.node)
    items.add(m, result, m.make(Kind.TENSOR, Link.COMPUTED if records else Link.CUT, Op.GRAD, objectives, call.node))
    return result


def _checkpoint(m: Machine, call: Call) -> Value | None:
    if not call.arguments:
        return None
    inner = call.with_arguments(call.arguments[2 if call.name.endswith("sequential") else 1 :])
    return calls.call_value(m, call.arguments[0], inner)


def _data_parallel(m: Machine, call: Call) -> Value | None:
    module, given = call.argument(0, "module"), call.argument(1, "inputs")
    if module is None or given is None:
        return None
    return calls.call_value(m, module, call.with_arguments(list(given.inputs) if given.op is Op.TUPLE else [given]))


def _deep_copy(m: Machine, call: Call) -> Value | None:
    original = plain(call.arguments[0]) if call.arguments else None
    return None if original is None else instances.deep_copy(m, original, call.node)


def _range(m: Machine, call: Call) -> Value:
    return m.plain_value(call.node, Op.RANGE, call.arguments)


def _zip(m: Machine, call: Call) -> Value | None:
    if call.spread:
        return m.make(Kind.UNKNOWN, Link.OPAQUE, Op.UNZIP, call.values, call.node)
    return m.make(Kind.CONTAINER, Link.SAME, Op(call.name), call.arguments, call.node) if call.arguments else None


def _next(m: Machine, call: Call) -> Value | None:
    return items.element(m, call.arguments[0], call.node) if call.arguments else None


def _collection(m: Machine, call: Call) -> Value:
    name = call.name.rpartition(".")[2]
    shape = name if name in ("tuple", "set", "deque") else "list"
    source = call.argument(0, "iterable")
    result = items.sequence(m, shape, [], call.node) if source is None else items.copy_of(m, shape, source, call.node)
    if shape == "deque":
        result.capacity = call.argument(1, "maxlen")
    elif isinstance(source, Container):
        items.gather_yields(m, result, source)
    return result


def _mapping(m: Machine, call: Call) -> Value:
    result, first = m.container("dict", call.node), call.argument(0)
    if first is not None and call.name == "collections.defaultdict":
        context = m.context

        def make_default() -> Value:
            with m.back_in(context):
                return calls.call_value(m, first, call.with_arguments([]))

        result.make_default = make_default
    elif first is not None and plain(first).op in (Op.ZIP, Op.LIST, Op.ITERATOR, Op.ITEMS):
        items.add(m, result, items.part(m, items.element(m, first, call.node), 1, call.node))
        if isinstance(first, Container):
            items.gather_yields(m, result, first)
    elif first is not None:
        items.merge(m, result, first, call.node)
    for key, value in call.keywords.items():
        items.put(m, result, key, value, call.node)
    return result


def _aggregate(m: Machine, call: Call) -> Value | None:
    """`sum`, `max`, `min`, `abs` and `reduce`, which do to tensors what they do to numbers."""
    operands = call.arguments[1:] if call.name == "functools.reduce" else call.arguments
    if not operands:
        return None
    if call.name != "abs" and (len(operands) == 1 or call.name not in ("max", "min")):
        operands = [items.element(m, operands[0], call.node), *operands[1:]]
    if all(each.kind is Kind.PLAIN for each in operands):
        return m.plain_value(call.node, Op.PLAIN, operands)
    if call.name in ("max", "min"):
        return m.make(Kind.UNKNOWN, Link.SAME, Op.EXTREME, operands, call.node)
    return m.make(Kind.UNKNOWN, Link.COMPUTED, "abs" if call.name == "abs" else "add", operands, call.node)


def _map(m: Machine, call: Call) -> Value | None:
    if len(call.arguments) < 2:
        return None
    function, first = call.arguments[:2]
    if len(call.arguments) == 2 and isinstance(first, Container) and first.op is Op.TUPLE and first.length:
        parts = [items.part(m, first, each, call.node) for each in range(first.length)]
        made = [calls.call_value(m, function, call.with_arguments([each])) for each in parts]
        return items.sequence(m, "tuple", made, call.node)
    result = m.container("iterator", call.node)
    elements = [items.element(m, each, call.node) for each in call.arguments[1:]]
    items.add(m, result, calls.call_value(m, function, call.with_arguments(elements)))
    return result


def _decided(m: Machine, call: Call, answer: bool | None) -> Value:
    return m.plain_value(call.node, Op.MASK, call.arguments[:1]) if answer is None else m.constant(answer, call.node)


def _is_instance(m: Machine, call: Call) -> Value:
    return _decided(m, call, conditions.is_instance(*call.arguments) if len(call.arguments) == 2 else None)


def _is_tensor(m: Machine, call: Call) -> Value:
    return _decided(m, call, conditions.is_tensor(call.arguments[0]) if call.arguments else None)


def _get_attribute(m: Machine, call: Call) -> Value | None:
    if len(call.arguments) < 2:
        return None
    base, name = call.arguments[0], literal(call.arguments[1])
    if isinstance(name, str):
        return attributes.load(m, base, name, call.node)
    holder = plain(base)
    if holder.kind is Kind.CALLABLE:
        is_model_zoo = isinstance(holder, Reference) and holder.name == "torchvision.models"
        return Reference("torchvision.models.any", call.node, m.context) if is_model_zoo else m.unknown(call.node)
    prefix = literal(next(iter(call.arguments[1].inputs), None))
    named = (
        cell for key, cell in (holder.cells or {}).items() if isinstance(prefix, str) and str(key).startswith(prefix)
    )
    if prefix and (matching := [m.read(each) for each in named if each.writes]):  # `"loss_" + name`
        return m.join(matching, call.node, Op.MERGE)
    # Any attribute may be the one, so what was stored in the object can flow out here.
    stored = [cell.value for cell in (holder.cells or {}).values() if not isinstance(cell.value, Constant)]
    result = m.make(Kind.UNKNOWN, Link.OPAQUE, Op.PART, stored, call.node)
    result.owner = holder
    m.slot(holder, _ANY_ATTRIBUTE).value = result  # the next lookup may get what is appended to this one
    return result


def _set_attribute(m: Machine, call: Call) -> Value:
    if len(call.arguments) == 3:
        base, name, value = call.arguments
        if isinstance(attribute := literal(name), str):
            attributes.store(m, base, attribute, value, call.node)
        else:
            m.touch(m.trace.escapes, value, call.node)
            if isinstance(record := plain(base), Instance) and any(map(_is_cut, nearby([value], _converted))):
                instances.cut_fields(m, record, call.node)
    return m.constant(None, call.node)


def _is_cut(value: Value) -> bool:
    return value.op in ("detach", "item")


def _converted(value: Value) -> Sequence[Value]:
    return value.inputs if value.effect is Effect.CONVERT or value.op is Op.CHOICE else ()


def _gather_from_ranks(m: Machine, call: Call) -> Value:
    """The list is filled with copies that have no graph."""
    if len(call.values) > 1:
        copy = m.make(Kind.TENSOR, Link.CUT, "detach", call.values[1:2], call.node)
        for each in options(call.values[0]):
            items.add(m, each, copy)
    return m.constant(None, call.node)


def _image_grid(m: Machine, call: Call) -> Value:
    return m.make(Kind.TENSOR, Link.CUT, "detach", call.values[:1], call.node)


def _push(m: Machine, call: Call) -> Value | None:
    if len(call.arguments) != 2 or not isinstance(call.node, n.Call):
        return None
    items.append(m, call.arguments[0], call.arguments[1], call.node, call.node.arguments[0].value)
    return m.constant(None, call.node)


def _pop(m: Machine, call: Call) -> Value | None:
    if not call.arguments:
        return None
    items.remove(m, call.arguments[0], None, call.node)
    return items.contents(m, call.arguments[0], call.node)


def _partial(m: Machine, call: Call) -> Value | None:
    return Partial(call) if call.arguments else None


def _module_container(m: Machine, call: Call) -> Value:
    layers = [each for value in call.arguments for each in (value.inputs if isinstance(value, Container) else [value])]
    has_no_weights = bool(layers) and not call.spread and all(each.kind is Kind.LAYER for each in layers)
    result = m.make(Kind.LAYER if has_no_weights else Kind.MODULE, Link.CUT, Op.LIBRARY, call.values, call.node)
    modules.note_layers(m, result, call.values)
    return result


def _model_and_transforms(m: Machine, call: Call) -> Value:
    model = m.make(Kind.MODULE, Link.CUT, Op.LIBRARY, call.values, call.node)
    model.call, model.made_by, model.model = call, call.name, call.model
    modelled.set_up(m, model, call)
    transforms = [m.make(Kind.LAYER, Link.CUT, Op.LIBRARY, (), call.node) for _ in range(_TRANSFORMS[call.name])]
    return items.sequence(m, "tuple", [model, *transforms], call.node)


def _scaled_loss(m: Machine, call: Call) -> Value | None:
    return m.make(Kind.TENSOR, Link.COMPUTED, "mul", call.arguments[:1], call.node)


_HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(torch_names.GRAD_SWITCHES, _grad_switch),
    **dict.fromkeys(torch_names.CHECKPOINTS, _checkpoint),
    **dict.fromkeys(("collections.namedtuple", "typing.NamedTuple"), _record_type),
    **dict.fromkeys(torch_names.MODULE_CONTAINERS, _module_container),
    **dict.fromkeys(("zip", "enumerate"), _zip),
    **dict.fromkeys(("list", "tuple", "set", "sorted", "collections.deque"), _collection),
    **dict.fromkeys(("dict", "collections.OrderedDict", "collections.defaultdict", "collections.Counter"), _mapping),
    **dict.fromkeys(("sum", "max", "min", "abs", "functools.reduce"), _aggregate),
    **dict.fromkeys(_TRANSFORMS, _model_and_transforms),
    torch_names.VARIABLE: _variable,
    "torch.nn.Parameter": _parameter,
    "torch.hub.load": _hub_model,
    "torch.autograd.backward": _backward,
    "torch.distributed.autograd.backward": _backward,
    "torch.autograd.grad": _gradients,
    **dict.fromkeys(("torch.nn.parallel.data_parallel", "torch.nn.data_parallel"), _data_parallel),
    "torch.is_tensor": _is_tensor,
    "apex.amp.scale_loss": _scaled_loss,
    "copy.deepcopy": _deep_copy,
    "functools.partial": _partial,
    "torch.distributed.all_gather": _gather_from_ranks,
    "torchvision.utils.make_grid": _image_grid,
    **dict.fromkeys(("heapq.heappush", "bisect.insort"), _push),
    **dict.fromkeys(("heapq.heappop", "heapq.heappushpop", "heapq.heapreplace"), _pop),
    "next": _next,
    "map": _map,
    "isinstance": _is_instance,
    "getattr": _get_attribute,
    "setattr": _set_attribute,
}
