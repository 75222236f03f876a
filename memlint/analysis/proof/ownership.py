"""Proves that a tensor has no graph, and that nothing else can reach or modify it."""

from __future__ import annotations

from memlint.analysis.module import Place
from memlint.analysis.proof import trusted
from memlint.analysis.proof.flows import Outcome
from memlint.analysis.proof.origins import Origin, Origins
from memlint.analysis.proof.program import Defined, NotProved
from memlint.analysis.proof.routes import ANY
from memlint.analysis.proof.tensors import CONSTRUCTOR, Tensors, arithmetic_operands
from memlint.analysis.proof.uses import Uses
from memlint.analysis.proof.variables import MOST_BINDINGS, iterated_by
from memlint.models import operations, torch_names
from memlint.models.operations import Effect
from memlint.models.schema import Kind
from memlint.source import nodes as n

_MOST_STEPS = 300
_CUT = (Effect.DETACH, Effect.CREATE, Effect.INDICES, Effect.MASK, Effect.NUMBER, Effect.TO_HOST)
_SAME_OBJECT = (Effect.CONVERT, Effect.VIEW)
_INTEGER_CASTS = frozenset({"bool", "byte", "char", "int", "long", "short"})
_INSPECTIONS = frozenset({"size", "shape", "dim", "ndim", "numel", "dtype", "device"})
_NUMBERS = ("numpy.", "math.", "builtins.len", "builtins.int", "builtins.float", "builtins.range")


class Ownership:
    def __init__(self, origins: Origins, tensors: Tensors, sharing: Uses) -> None:
        self._origins, self._tensors, self._sharing = origins, tensors, sharing
        self._assumed: set[Origin] = set()
        self._steps = 0

    def has_no_graph(self, place: Place) -> bool:
        """It was made without one, and no use of a variable that held it since could give it one."""
        self._steps = self._steps + 1 if self._assumed else 0
        trail: list[Origin] = []
        try:
            origins = self._origins.of(place, lambda step: bool(trail.append(step)))  # type: ignore[func-returns-value]
            # A loader makes each batch anew, whatever else is done with the loader.
            is_collated = all(self._tensors.loader_of(each) for each in origins if each.route[:1] == (ANY,))
            holders = [each for each in trail if each not in origins and not (is_collated and each.route[:1] == (ANY,))]
            is_kept_so = self._steps < _MOST_STEPS and all(self._is_only_passed_on(each.place) for each in holders)
            return is_kept_so and all(map(self._is_made_without_graph, origins))
        except NotProved:
            return False

    def is_unshared(self, place: Place) -> bool:
        """Nothing else refers to the tensor, so nothing can tell it from a copy."""
        node, module = place
        if isinstance(node, n.Name):
            bindings = module.variables.reaching(node)
            return bool(bindings) and all(self._is_handed_over(Place(each, module), node) for each in bindings)
        if isinstance(node, n.Call):
            name, operands = self._tensors.operation(place)
            is_conversion = operations.EFFECTS.get(name) in _SAME_OBJECT or name in _INTEGER_CASTS or name.endswith("_")
            is_variable = self._origins.library_name(place) == torch_names.VARIABLE  # its own fix may remove it
            if (is_conversion and name not in ("clone", "repeat")) or is_variable:
                given = [Place(each, module) for each in operands[:1]]
                return any(self.is_unshared(each) or self._is_array(each) for each in given)
            return name in operations.EFFECTS or name == CONSTRUCTOR
        return bool(arithmetic_operands(node)) or self._is_data_of_tensor(place)

    def _is_array(self, place: Place) -> bool:
        return isinstance(place.node, n.Display) or self._origins.library_name(place).startswith("numpy.")

    def _is_data_of_tensor(self, place: Place) -> bool:
        node, module = place
        return (
            isinstance(node, n.Attribute) and node.name == "data" and self._tensors.is_tensor(Place(node.base, module))
        )

    def is_never_modified(self, value: Place) -> bool:
        return self._sharing.of_value(value).outcome is Outcome.UNCHANGED

    def keeps_its_form(self, term: Place) -> bool:
        """No method or assignment changes the tensor in a way that a detached one would not follow."""
        node, module = term
        variables = module.variables
        users = [variables.parents[each] for each in variables.of[node].reads] if isinstance(node, n.Name) else []
        attributes = [each for each in users if isinstance(each, n.Attribute)]
        return not any(each.name.endswith("_") or variables.binder(each) for each in attributes)

    def keeps_its_value(self, term: Place) -> bool:
        """It is a new result, and nothing changes it in place."""
        node, module = term
        if not isinstance(node, n.Name):
            return self.is_unshared(term) or (isinstance(node, n.Call) and self._tensors.is_loss(term))
        variables = module.variables
        for binder in (variables.parents[each] for each in variables.reaching(node)):
            value = binder.value if isinstance(binder, n.Assign) and len(binder.targets) == 1 else None
            if value is None or isinstance(value, n.Name) or not self.keeps_its_value(Place(value, module)):
                return False
        return all(each is node or _only_looks_at(Place(each, module)) for each in variables.of[node].reads)

    def _is_handed_over(self, binding: Place, taker: n.Name) -> bool:
        """Each run of the binding makes a new tensor, which the taker alone gets, once."""
        node, module = binding
        variables = module.variables
        variable, binder = variables.of[node], variables.binder(node)
        if len(variable.bindings) > MOST_BINDINGS:
            return False
        others = [each for each in variable.reads if each is not taker and node in variables.reaching(each)]
        if variable.is_shared or any(
            getattr(variables.parents[each], "name", "") not in _INSPECTIONS for each in others
        ):
            return False
        if variable.is_global and self._is_read_elsewhere(Defined(variable, module)):
            return False
        if variables.loop_around(node) is not variables.loop_around(taker) or binder is None:
            return False
        if isinstance(binder, n.Assign) and binder.value is not None and len(binder.targets) == 1:
            value, target = binder.value, binder.targets[0]
            if isinstance(target, n.Display) and isinstance(value, n.Display) and node in target.elements:
                value = dict(zip(target.elements, value.elements, strict=False)).get(node, value)
            elif isinstance(target, n.Display) and not self._is_batch(Place(value, module)):
                return False  # the rows of a tensor are views that cannot be changed in place
            return value.end <= taker.start and self.is_unshared(Place(value, module))
        return isinstance(binder, n.Repeat) and self._is_over_loader(Place(iterated_by(binder), module))

    def _is_read_elsewhere(self, defined: Defined) -> bool:
        try:
            return any(each.module is not defined.module for each in self._origins.program.references(defined))
        except NotProved:
            return True

    def _is_batch(self, read: Place) -> bool:
        variables = read.module.variables
        bindings = variables.reaching(read.node) if isinstance(read.node, n.Name) else []
        return bool(bindings) and all(isinstance(variables.binder(each), n.Repeat) for each in bindings)

    def _is_over_loader(self, subject: Place) -> bool:
        try:
            origins = self._origins.of(subject)
        except NotProved:
            return False
        return all(not each.route and self._tensors.loader_of(each._replace(route=(ANY,))) for each in origins)

    def _is_only_passed_on(self, read: Place) -> bool:
        node, module = read
        if isinstance(node, n.Attribute):
            return False  # what an object holds may be changed through it
        if not isinstance(node, n.Name):
            return True
        bindings = [Place(each, module) for each in module.variables.reaching(node)]
        return all(self._sharing.of_binding(each).outcome is Outcome.UNCHANGED for each in bindings)

    def _is_made_without_graph(self, origin: Origin) -> bool:
        if origin in self._assumed:
            return True
        self._assumed.add(origin)
        try:
            operands = self._deciding_operands(origin)
            return operands is not None and all(self.has_no_graph(Place(each, origin.module)) for each in operands)
        finally:
            self._assumed.remove(origin)

    def _deciding_operands(self, origin: Origin) -> list[n.Expression] | None:
        """It has no graph if these have none. None where it may have one anyway."""
        node, module, _ = origin
        if isinstance(node, n.Literal) or getattr(node, "name", "") == "shape" or self._is_data_of_tensor(origin.place):
            return []
        if isinstance(node, n.Subscript):
            return [node.base]
        if isinstance(node, n.Display):
            return node.elements
        if not isinstance(node, n.Call):
            return arithmetic_operands(node) or None
        if loader := self._tensors.loader_of(origin):
            return [dataset.value] if (dataset := loader.argument("dataset", 0)) else None
        name = self._origins.library_name(origin.place)
        if name == torch_names.TENSOR_DATASET:
            return [each.value for each in node.arguments]
        if name.startswith("torchvision."):
            return _transforms_given_to(name, node)
        if name.startswith(_NUMBERS):
            return []
        operation, operands = self._tensors.operation(origin.place)
        flag = node.argument("requires_grad", 1 if name == torch_names.VARIABLE else None)
        is_asked_for = any(each.star == "**" or each.keyword == "out" for each in node.arguments)
        if is_asked_for or (flag is not None and getattr(flag.value, "value", True) is not False):
            return None
        effect = operations.EFFECTS.get(operation)
        is_of_tensor = self._tensors.is_tensor(origin.place)
        if operation == "new" or operation in operations.FILLS:  # they pass the graph of an argument on
            return operands[operation == "new" :] if operation != "new" or len(operands) == 2 else []
        if effect in _CUT and (is_of_tensor or effect in (Effect.NUMBER, Effect.TO_HOST)):
            return []
        if operation == CONSTRUCTOR:  # given one tensor, it passes its graph on
            return operands if len(operands) == 1 else []
        if effect in _SAME_OBJECT:
            return operands[:1]
        return operands if effect is not None and not self._tensors.layers(Place(node, module)) else None


def _transforms_given_to(name: str, call: n.Call) -> list[n.Expression] | None:
    """torchvision's data sets and transforms record no graph, but a callable that they are given may."""
    given = [each.value for each in call.arguments]
    if any(each.star for each in call.arguments):
        return None
    if trusted.kind_made_by(name) is Kind.DATASET:
        named = [
            each.value for each in call.arguments if "transform" in (each.keyword or "") or each.keyword == "loader"
        ]
        return [*named, *(each.value for each in call.arguments[1:] if not each.keyword)]
    if not name.startswith("torchvision.transforms.") or ".functional." in name:
        return None
    return given if name.endswith(("Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder")) else []


def _only_looks_at(read: Place) -> bool:
    parents = read.module.variables.parents
    user = parents[read.node]
    if isinstance(user, n.Argument):
        return n.last_name(parents[user]) in ("print", "float", "format")  # type: ignore[arg-type]
    if isinstance(user, n.Attribute):
        return user.name in _INSPECTIONS or user.name in ("backward", "item")
    return isinstance(user, n.Binary | n.Template | n.Comparison) or (
        isinstance(user, n.AugmentedAssign) and user.value is read.node
    )
