"""Tensor operations, as the tables in `knowledge` describe them."""

from __future__ import annotations

from itertools import islice, takewhile

from memlint.analysis import hints
from memlint.analysis.context import Branch
from memlint.analysis.events import Backward, Call, Insertion
from memlint.analysis.interpreter import conditions, items
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import Link, Reference, Value, birth, identities, identity, literal, options, owners, plain
from memlint.models import operations
from memlint.models.operations import Effect
from memlint.models.schema import Kind
from memlint.source import nodes as n

_LINKS = {
    Effect.COMPUTE: Link.COMPUTED,
    Effect.CONVERT: Link.COMPUTED,
    Effect.VIEW: Link.SAME,
    Effect.REDUCE: Link.COMPUTED,
    Effect.LOSS: Link.COMPUTED,
    Effect.CONCATENATE: Link.COMPUTED,
    Effect.RANK: Link.COMPUTED,
}
_TAKES_EVERY_ARGUMENT = (Effect.COMPUTE, Effect.LOSS, Effect.CREATE, Effect.MASK)
_ONLY_TENSORS_HAVE = frozenset({"detach", "softmax", "log_softmax", "sigmoid", "unsqueeze", "permute", "contiguous"})


def operate(m: Machine, name: str, effect: Effect, operands: list[Value], call: Call) -> Value:
    """`operands` are the positional arguments, after the receiver if it is a method."""
    if not operands:
        operands = list(call.keywords.values())[:1] or call.spread[:1]
    if name in ("to", "type") and any(_is_integer_type(each) for each in call.values):
        effect = Effect.MASK
    if effect is Effect.RANK and len(operands) > 1 and is_surely_data(operands[1]):
        effect = Effect.COMPUTE
    takes_all = effect in _TAKES_EVERY_ARGUMENT
    inputs = [*operands, *call.keywords.values(), *call.spread] if takes_all else operands[:1]
    result = m.make(_kind(name, effect, operands, call), _LINKS.get(effect, Link.CUT), name, inputs, call.node)
    result.call = call
    if name in operations.MOVES or name in operations.CASTS:
        result.alias = operands[0] if operands and operands[0].kind is Kind.UNKNOWN else None
    if name in operations.MOVES and result.alias is not None:
        identity(result).is_moved = True
    if name == "detach" and operands:
        m.trace.detached.append(operands[0])
    if "requires_grad" in call.keywords:
        set_requires_grad(m, result, call.keywords["requires_grad"], call.node)
    if effect is Effect.RANK and (name in operations.ALWAYS_PAIRS or call.dimension is not None):
        return _values_and_indices(m, result, call)
    return result


def _kind(name: str, effect: Effect, operands: list[Value], call: Call) -> Kind:
    if effect is Effect.NUMBER:
        return Kind.PLAIN
    if effect is Effect.TO_HOST:
        return Kind.ARRAY
    if call.name or name in _ONLY_TENSORS_HAVE:
        return Kind.TENSOR
    return operands[0].kind if operands[0].kind in (Kind.TENSOR, Kind.ARRAY, Kind.PLAIN) else Kind.UNKNOWN


def _is_integer_type(value: Value) -> bool:
    return isinstance(value, Reference) and value.name.rpartition(".")[2] in operations.INTEGER_TYPES


def _values_and_indices(m: Machine, values: Value, call: Call) -> Value:
    if values.kind is Kind.ARRAY:
        return values
    indices = m.make(Kind.TENSOR, Link.CUT, "argmax", values.inputs, call.node)
    pair = items.sequence(m, "tuple", [values, indices], call.node)
    items.put(m, pair, "values", values, call.node)
    items.put(m, pair, "indices", indices, call.node)
    return pair


def call_method(m: Machine, base: Value, name: str, call: Call) -> Value | None:
    """None where it is not a tensor's method."""
    if name == "requires_grad_":
        set_requires_grad(m, base, call.argument(0, "requires_grad") or m.constant(True, call.node), call.node)
        return base
    if name == "detach_":
        for each in (base, plain(base), *options(base)):
            each.is_detached_in_place = True
        if any(each.op is Op.WEIGHTS for each in identities(base)):
            set_requires_grad(m, base, m.constant(False, call.node), call.node)
        return base
    if name == "retain_grad":
        m.touch(m.trace.grad_reads, base, call.node)
    if name.endswith("_") and name in operations.IN_PLACE_WRITES:
        how = Insertion.IN_PLACE if "copy" in name or name in ("index_put_", "scatter_") else Insertion.SUM
        written = m.make(Kind.TENSOR, Link.SAME, Op.OPERANDS, call.values, call.node)
        items.write_in_place(m, base, written, how, call.node, receiver_node(call))
        return base
    if (
        name.endswith("_")
        and not name.startswith("_")
        and (base.kind is Kind.TENSOR or name[:-1] in operations.EFFECTS)
    ):
        return base
    effect = operations.EFFECTS.get(name)
    if effect is None and any(each.kind is Kind.DISTRIBUTION for each in options(base)):
        effect = operations.DISTRIBUTION_METHODS.get(name)
    elif effect is None and name in ("log_prob", "rsample", "entropy") and base.link is not Link.CUT:
        effect = Effect.COMPUTE
    if effect is None or (name in operations.ALSO_COMMON_METHODS and not is_surely_data(base)):
        return None
    return operate(m, name, effect, [base, *call.arguments], call)


def is_surely_data(value: Value) -> bool:
    value = plain(value)
    is_result = value.link is Link.COMPUTED or value.op in (Op.INDEX, Op.DATA, Op.MASK) or value.effect is not None
    is_output = any(each.link is Link.APPLIED and each.call and each.call.values for each in list(owners(value))[:2])
    return value.kind in (Kind.TENSOR, Kind.ARRAY) or is_result or is_output


def receiver_node(call: Call) -> n.Node:
    """The `x` of `x.method()`, also through a chain of in-place methods."""
    node = call.node
    while isinstance(node, n.Call) and isinstance(node.callee, n.Attribute):
        node = node.callee.base
        if not n.last_name(node).endswith("_"):
            break
    return node


def set_requires_grad(m: Machine, tensor: Value, flag: Value, node: n.Node) -> None:
    if literal(flag) is True:
        for weights in identities(tensor):
            trains = weights.context.branch is m.context.branch or _leaves_layers_to_train(m, weights, freezes=False)
            if weights.op is Op.WEIGHTS and weights.owner is not None and trains:
                for each in identities(weights.owner):
                    each.is_frozen = False
        if not any(each.op is Op.WEIGHTS for each in identities(tensor)):
            tensor.requires_grad = True
            m.trace.values.append(tensor)
            m.touch(m.trace.grad_requests, tensor, node)
    elif conditions.truth(flag) is not True:
        # A flag that we cannot read may freeze it, and "may" is enough for silence.
        for option in identities(tensor):
            option.requires_grad, option.is_frozen = False, True
            is_partial = _is_an_option_for_some_weights(m, option) or _leaves_layers_to_train(m, option, freezes=True)
            if option.op is Op.WEIGHTS and is_partial:
                continue
            if option.owner is not None and (option.op is Op.WEIGHTS or option.key in ("weight", "bias")):
                _freeze(m, option.owner)


def _is_an_option_for_some_weights(m: Machine, weights: Value) -> bool:
    """`if args.freeze: for name, p in ...: if "head" not in name: ...` leaves a model that trains in any case."""
    around, inner = weights.context.branch, m.context.branch
    if weights.owner is None or around is None or inner is around or not isinstance(around.node, n.If):
        return False
    return around is not birth(weights.owner).branch and around.node.contains(weights.node)


def _leaves_layers_to_train(m: Machine, weights: Value, *, freezes: bool) -> bool:
    """A test of the weight's name picks what is frozen, and more than a head trains: prompts or adapters, say."""
    if m.context.branch is weights.context.branch:
        return False
    inside = takewhile(lambda each: each is not weights.context.branch, m.context.branches())
    around = (each for each in islice(inside, 1, None) if each.node.start > weights.node.start)
    return any(_picks_by_name(each, freezes=freezes) for each in (m.context.branch, *around) if each)


def _picks_by_name(branch: Branch, *, freezes: bool) -> bool:
    if not isinstance(branch.node, n.If) or not branch.condition:
        return False
    value, holds = branch.condition
    test = list(n.descendants(value.node))
    names = [each.value for each in test if isinstance(each, n.Literal) and isinstance(each.value, str)]
    inner = (each for each in test if each is not value.node)  # `holds` accounts for the outermost negation
    is_negated = any(getattr(each, "operator", None) in ("not", "not in", "!=") for each in inner)
    if not names:  # a list or a function picks them, and the other arm says what becomes of the rest
        is_choice = any(isinstance(e, n.Call) or getattr(e, "operator", None) in ("in", "not in") for e in branch.tests)
        return is_choice and sum("requires_grad" in n.last_name(each) for each in _attributes_in(branch.node)) == 2
    are_named_frozen = (holds != is_negated) == freezes
    return are_named_frozen or not all(hints.suggests(each, hints.HEAD) for each in names)


def _attributes_in(node: n.Node) -> list[n.Attribute]:
    return [each for each in n.descendants(node) if isinstance(each, n.Attribute)]


def _freeze(m: Machine, module: Value) -> None:
    for each in identities(module):
        each.freeze(m.context)
        if each.op is Op.PART and each.owner is not None and not isinstance(each.key, str):
            # An element of `model.children()` or of a list of models stands for them all.
            holder = identity(each.owner)
            holder.is_frozen = True
            if holder.owner is not None and not isinstance(holder.key, str):
                identity(holder.owner).is_frozen = True


def backward(m: Machine, objectives: list[Value], call: Call, *, fills_grad: bool = True) -> None:
    retains = [call.keywords.get(each) for each in ("retain_graph", "retain_variables", "create_graph")]
    retains_graph = any(each is not None and literal(each) not in (False, None) for each in retains)
    m.trace.backwards.append(Backward(call.node, m.context, call.time, objectives, call, retains_graph, fills_grad))
