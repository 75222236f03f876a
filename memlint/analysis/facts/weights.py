"""Modules of the project that have no weights to train, and so start no graph, or next to none."""

from __future__ import annotations

import re
from collections.abc import Sequence

from memlint.analysis import hints
from memlint.analysis.classes import calls_on_self, is_abstract
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.values import Choice, Container, Instance, Value, identities, identity, literal, nearby
from memlint.models import operations, torch_names, words
from memlint.models.library import Library
from memlint.models.schema import Kind
from memlint.source import nodes as n

_BUILD_NO_LAYER = words(
    """super int float len list tuple range isinstance _single _pair _triple _quadruple self.register_buffer
    torch.tensor torch.Tensor torch.FloatTensor torch.zeros torch.ones torch.arange torch.linspace"""
) | {""}
_WIDEST_TINY_LAYER, _WIDEST_PERCEPTRON = 256, 1024
_TAKE_IMAGES = ("torch.nn.Conv2d", "torchvision.models.", "timm.")
_DEEPEST_NESTING = 2
_MAY_HAVE_WEIGHTS = (Kind.MODULE, Kind.CONTAINER)


def has_nothing_to_train(module: Value) -> bool:
    if isinstance(module, Instance) and module.of.forward is not None and is_abstract(module.of.forward):
        return False  # it stands for its subclasses
    tests = (
        only_augments,
        _is_weightless,
        _extends_a_fixed_layer,
        _computes_in_numpy,
        _has_only_fixed_weights,
        lists_fixed_layers,
    )
    return any(test(module) for test in tests)


def _is_weightless(module: Value) -> bool:
    """Its constructor builds only constants and layers without weights, and its methods call no other, as a metric."""
    if not isinstance(module, Instance) or module.of.outside_bases != ["torch.nn.Module"]:
        return False
    methods = [(owner.frame.module, method) for owner, method in module.of.methods()]
    return _have_no_weights(methods, module.of.library, depth=0)


def _extends_a_fixed_layer(module: Value) -> bool:
    """As the wrappers of body models do, without a layer of their own."""
    if not isinstance(module, Instance) or any(map(hints.HAS_WEIGHTS.search, module.of.vocabulary)):
        return False
    return {module.of.library.call(each).returns for each in module.of.outside_bases} == {Kind.LAYER}


def _have_no_weights(methods: list[tuple[Module, n.Function]], library: Library, depth: int) -> bool:
    own = {f"self.{method.name.name}" for _, method in methods} | _BUILD_NO_LAYER
    for home, method in sorted(methods, key=lambda each: each[1].name.name != "__init__"):
        calls = [each for scope in method.scope.walk() for each in scope.calls]
        if method.name.name == "__init__":
            built = (each for each in method.body if isinstance(each, n.Assign) and _is_built_here(each.value))
            own |= {n.dotted_name(each.targets[0]) or "" for each in built}
            calls = [each for each in calls if not _adds_what_it_builds(each, own)]
            names = (n.dotted_name(each.callee) or "" for each in calls)
            if not all(each in _BUILD_NO_LAYER or _builds_no_weights(each, home, library, depth) for each in names):
                return False
        if any(_may_call_a_layer(each, own, method) for each in calls):
            return False
    return any(method.name.name in ("__init__", "forward") for _, method in methods)


def _is_built_here(value: n.Expression | None) -> bool:
    return isinstance(value, n.Call) or (isinstance(value, n.Display) and all(map(_is_built_here, value.elements)))


def _adds_what_it_builds(call: n.Call, own: set[str]) -> bool:
    holder, _, method = (n.dotted_name(call.callee) or "").rpartition(".")
    return method == "append" and holder in own and all(_is_built_here(each.value) for each in call.arguments)


def _may_call_a_layer(call: n.Call, own: set[str], method: n.Function) -> bool:
    """Other than one that the constructor has built."""
    if isinstance(call.callee, n.Subscript):
        return not (holder := n.dotted_name(call.callee.base)) or holder not in own
    callee = n.dotted_name(call.callee) or ""
    if callee in method.scope.bound:
        assignments = (each for each in n.descendants(method) if isinstance(each, n.Assign))
        given = [each.value for each in assignments if each.value and n.dotted_name(each.targets[0]) == callee]
        return not given or not all((n.dotted_name(each) or "").startswith(("F.", "torch.")) for each in given)
    return callee.startswith("self.") and callee not in own


def _builds_no_weights(callee: str, home: Module, library: Library, depth: int) -> bool:
    first, dot, rest = callee.partition(".")
    if first in home.tree.scope.imports:
        name = library.canonical(home.tree.scope.imports[first] + dot + rest)
        is_tensor = name.rpartition(".")[0] == "torch" and name.rpartition(".")[2] in operations.EFFECTS
        return is_tensor or library.call(name).returns in (Kind.LAYER, Kind.ARRAY, Kind.PLAIN)
    definition = home.top_level_bindings.get(callee)
    if not isinstance(definition, n.Class) or list(map(n.last_name, definition.bases)) != ["Module"]:
        return False
    methods = [(home, each) for each in definition.body if isinstance(each, n.Function)]
    return depth < _DEEPEST_NESTING and _have_no_weights(methods, library, depth + 1)


def _computes_in_numpy(module: Value) -> bool:
    """A module only in name: it builds no layer, and its forward works with NumPy and never names torch."""
    if not isinstance(module, Instance) or (forward := module.of.forward) is None:
        return False
    methods = module.of.methods_reached_from(forward)
    names = {name for each in methods for scope in each.scope.walk() for name in scope.names}
    called = {name for each in methods for name in calls_on_self(each)}
    has_layers = any(map(hints.HAS_WEIGHTS.search, module.of.vocabulary)) or not all(map(module.of.find, called))
    return not has_layers and not names.isdisjoint({"np", "numpy"}) and names.isdisjoint({"torch", "F", "nn"})


def _has_only_fixed_weights(module: Value) -> bool:
    """It builds no layer, and makes each of its parameters with `requires_grad=False`."""
    if not isinstance(module, Instance) or "Parameter" not in module.of.vocabulary:
        return False
    calls = [call for _, method in module.of.methods() for scope in method.scope.walk() for call in scope.calls]
    built = [each for each in calls if re.match(r"(?!\w*(Tensor|Error))[A-Z]", n.last_name(each) or "")]
    flags = [each.argument("requires_grad", 1) if n.last_name(each) == "Parameter" else None for each in built]
    is_fixed = all(each and isinstance(each.value, n.Literal) and each.value.value is False for each in flags)
    return is_fixed and not any(_calls_submodule(module, each) for each in calls)


def lists_fixed_layers(module: Value) -> bool:
    if module.made_by not in torch_names.MODULE_CONTAINERS or module.rest is not None:
        return False
    inside = nearby(module.inputs, _contents)
    layers = [each for each in inside if not isinstance(each, Container | Choice) and each.kind is not Kind.LAYER]
    return bool(layers) and all(map(_has_only_fixed_weights, layers))


def _contents(value: Value) -> list[Value]:
    return [*value.inputs, *filter(None, [value.rest])] if isinstance(value, Container | Choice) else []


def _calls_submodule(module: Instance, call: n.Call) -> bool:
    owner, _, name = (n.dotted_name(call.callee) or "").partition(".")
    return isinstance(call.callee, n.Subscript) or (owner == "self" and "." not in name and not module.of.find(name))


def only_augments(module: Value) -> bool:
    """Its class is named for a transform of the data, and builds no layer with weights."""
    module = identity(module)
    if not isinstance(module, Instance) or not hints.suggests(module.of.definition.name.name, hints.AUGMENTING):
        return False
    return not any(map(hints.HAS_WEIGHTS.search, module.of.vocabulary))


def has_weights(module: Value) -> bool:
    """False for a container in which nothing is known to have any, as one of transforms."""
    if module.made_by not in torch_names.MODULE_CONTAINERS:
        return True
    layers = [identity(each) for each in nearby([module], _layers_inside) if not _layers_inside(each)]
    return any(
        any(map(hints.HAS_WEIGHTS.search, each.of.vocabulary)) if isinstance(each, Instance) else _may_be_layer(each)
        for each in layers
    )


def _may_be_layer(value: Value) -> bool:
    return value.kind is Kind.MODULE or value.op in (Op.ELEMENT, Op.INDEX, Op.PART)


def builds_no_layer(module: Value) -> bool:
    """It has a few parameters at most, as an encoding of positions does."""
    if not isinstance(module, Instance) or module.of.outside_bases != ["torch.nn.Module"]:
        return False
    calls = [call for _, method in module.of.methods() for call in method.scope.calls]
    is_built = any(n.last_name(each)[:1].isupper() and n.last_name(each) != "Parameter" for each in calls)
    return not is_built and all(n.last_name(e) == "register_buffer" for e in calls if _calls_submodule(module, e))


def is_convolutional(module: Value) -> bool:
    """Then it takes images."""
    layers = (identity(each) for each in nearby(identities(module), _layers_inside))
    return any(
        "Conv2d" in each.of.vocabulary if isinstance(each, Instance) else each.made_by.startswith(_TAKE_IMAGES)
        for each in layers
    )


def is_tiny(module: Value | None) -> bool:
    """A few linear layers that are known to be narrow: their activations cost next to nothing."""
    widths = _widths_of_layers(module)
    return bool(widths) and all(each and max(each) <= _WIDEST_TINY_LAYER for each in widths)


def is_perceptron(module: Value | None) -> bool:
    """Only linear layers, none of which is known to be wide."""
    widths = _widths_of_layers(module)
    return bool(widths) and all(width <= _WIDEST_PERCEPTRON for each in widths for width in each)


def _widths_of_layers(module: Value | None) -> list[list[int]]:
    """The known ones of each layer. Empty unless all are linear."""
    parts, unknown = list[Value](), list[list[int]]()
    for each in identities(module) if module is not None else ():
        if not isinstance(each, Instance):
            parts.append(each)
        elif each.of.outside_bases == ["torch.nn.Module"] and each.construction is None:
            called = {n.last_name(call) for _, method in each.of.methods() for call in method.scope.calls}
            cells = (cell for cell in (each.cells or {}).values() if cell.writes)
            parts += [cell.value for cell in cells if cell.key in called or cell.value.kind in _MAY_HAVE_WEIGHTS]
        elif _names_only_linear_layers(each):
            unknown.append([])
        else:
            return []
    inside = (identity(each) for each in nearby(parts, _layers_inside) if not _layers_inside(each))
    layers = [each for each in inside if each.kind not in (Kind.LAYER, Kind.PLAIN, Kind.LOSS, Kind.CALLABLE)]
    if any(each.made_by != "torch.nn.Linear" for each in layers):
        return []
    return unknown + [[width for width in map(literal, each.inputs[:2]) if isinstance(width, int)] for each in layers]


def _names_only_linear_layers(module: Instance) -> bool:
    built = {each for each in module.of.vocabulary if each[0].isupper() and each != module.of.definition.name.name}
    kinds = {
        each: module.of.library.call(f"torch.nn.{each}").returns for each in built - {"F", "Sequential", "ModuleList"}
    }
    return [each for each, kind in kinds.items() if kind is not Kind.LAYER] == ["Linear"]


def _layers_inside(value: Value) -> Sequence[Value]:
    return value.inputs if value.made_by in torch_names.MODULE_CONTAINERS else _contents(value)
