"""Decides the tests that can be decided, so that a flag or a type selects its branch."""

from __future__ import annotations

from memlint.analysis.classes import ClassValue
from memlint.analysis.values import Constant, Container, Instance, Item, Link, Reference, Value, identity, options
from memlint.models.schema import Kind
from memlint.source import nodes as n

_BUILTIN_TYPES: dict[str, tuple[str, ...]] = {
    "dict": ("dict", "Mapping", "MutableMapping", "Dict"),
    "list": ("list", "Sequence", "List", "Iterable"),
    "tuple": ("tuple", "Sequence", "Tuple", "Iterable"),
}


def truth(value: Value) -> bool | None:
    if isinstance(value, Constant) and value.is_sure:
        return bool(value.value)
    return None


def compare(left: Value, operator: str, right: Value) -> bool | None:
    if operator in ("in", "not in"):
        found = _contains(right, left)
        return None if found is None else found == (operator == "in")
    if operator not in ("==", "!=", "is", "is not") or not (isinstance(right, Constant) and right.is_sure):
        return None
    if isinstance(left, Constant):
        same = left.value == right.value if left.is_sure else None
    else:
        is_object = left.kind in (Kind.TENSOR, Kind.CONTAINER, Kind.MODULE, Kind.OPTIMIZER, Kind.CALLABLE)
        same = False if is_object and right.value is None else None
    return None if same is None else same == (operator in ("==", "is"))


def tested_for_none(test: n.Expression) -> tuple[str, bool] | None:
    """Of `x is None` or `x is not None`: the name, and whether a true test means None."""
    if not isinstance(test, n.Comparison) or test.operator not in ("is", "is not"):
        return None
    name, other = n.dotted_name(test.operands[0]), test.operands[-1]
    return (name, test.operator == "is") if name and isinstance(other, n.Literal) and other.value is None else None


def tested_for_a_number(test: n.Expression) -> str | None:
    """The name in `isinstance(x, (int, float))`."""
    if not isinstance(test, n.Call) or n.last_name(test) != "isinstance" or len(test.arguments) != 2:
        return None
    subject, types = (each.value for each in test.arguments)
    names = set(map(n.last_name, types.elements if isinstance(types, n.Display) else [types]))
    return n.dotted_name(subject) if names and names <= {"int", "float", "bool", "Number"} else None


def _contains(holder: Value, sought: Value) -> bool | None:
    if not (isinstance(sought, Constant) and sought.is_sure):
        return None
    if isinstance(holder, Constant) and holder.is_sure:
        return sought.value in holder.value if isinstance(holder.value, str) and isinstance(sought.value, str) else None
    if isinstance(holder, Container) and holder.length and holder.homes is None:
        constants = [each.value for each in holder.inputs if isinstance(each, Constant) and each.is_sure]
        return sought.value in constants if len(constants) == holder.length else None
    return None


def is_instance(value: Value, types: Value) -> bool | None:
    candidates = types.inputs if isinstance(types, Container) else [types]
    if (
        isinstance(value, Instance)
        and value.call is not None
        and all(isinstance(each, ClassValue) for each in candidates)
    ):
        return any(each.node is own.definition for each in candidates for own in value.of.lineage)
    names = [each.name.rpartition(".")[2] if isinstance(each, Reference) else None for each in candidates]
    if isinstance(value, Container) and value.shape in _BUILTIN_TYPES:
        matching = _BUILTIN_TYPES[value.shape]
    elif any(isinstance(key, Item) and isinstance(key.index_, str) for key in value.cells or ()):
        return True if not set(names).isdisjoint(_BUILTIN_TYPES["dict"]) else None  # it has been read by a name
    elif is_tensor(value):
        matching = ("Tensor", "Variable")
    else:
        # Every tensor is a `Variable`, and old code tests for that to take the graph off.
        return True if names == ["Variable"] and is_tensor(value) is None else None
    if any(name in matching for name in names):
        return True
    return None if None in names or "OrderedDict" in names or "Parameter" in names else False


def is_tensor(value: Value) -> bool | None:
    if isinstance(value, Container | Instance) or value.kind is Kind.PLAIN:
        return False
    if value.kind is Kind.TENSOR:
        return True
    if value.link is Link.APPLIED and value.call and value.call.receiver and value.call.receiver.kind is Kind.LOSS:
        return True
    return None


def failing(test: Value, name: str) -> list[Value] | None:
    """What a variable may be where `isinstance(variable, ...)` is false. None for any other test."""
    call = test.call
    if call is None or call.name != "isinstance" or not isinstance(call.node, n.Call) or len(call.arguments) != 2:
        return None
    if n.dotted_name(call.node.arguments[0].value) != name:
        return None
    found = options(identity(call.arguments[0]))
    others = [each for each in found if is_instance(each, call.arguments[1]) is not True]
    if isinstance(types := call.arguments[1], Reference) and types.name == "torch.Tensor":
        others = [each for each in others if is_tensor(each) is False]
    return others if len(others) < len(found) else None
