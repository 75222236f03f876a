"""Proves what an expression is: a tensor, a single number in a tensor, or anything but None."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from operator import attrgetter

from memlint.analysis.module import Place
from memlint.analysis.proof import trusted
from memlint.analysis.proof.assumptions import Assumption
from memlint.analysis.proof.origins import Origin, Origins
from memlint.analysis.proof.program import NotProved
from memlint.analysis.proof.routes import ANY
from memlint.models import operations, torch_names
from memlint.models.operations import Effect
from memlint.models.schema import Kind
from memlint.source import nodes as n

ARITHMETIC = frozenset({"+", "-", "*", "/", "**", "@"})
CONSTRUCTOR = "<constructor>"
_ANY_FUNCTION = "<function>"
_MOST_STEPS = 400
_DEEPEST_SEQUENTIAL = 3
_NEAREST_READS = 12
_NO_TENSOR = (Effect.NUMBER, Effect.TO_HOST)
_GIVES_SEVERAL = re.compile(r"torch\.nn\.(RNN|LSTM(Cell)?|GRU|MultiheadAttention|Module\w+|AdaptiveLogSoftmaxWithLoss)")
_LEAVE_A_SCALAR = frozenset({"weight", "pos_weight", "ignore_index", "label_smoothing", "margin", "beta", "delta"})
_Test = Callable[[Origin], bool]


class Tensors:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._program = origins.program
        self._assumed: set[tuple[_Test, Origin]] = set()
        self._steps = 0

    def is_tensor(self, place: Place) -> bool:
        return self._all(place, self._makes_tensor, self._shows_tensor)

    def is_scalar(self, place: Place) -> bool:
        """Of a tensor: it has one element."""
        return self._all(place, self._makes_scalar, self._shows_scalar)

    def is_not_none(self, place: Place) -> bool:
        return self._all(place, self._makes_something, self._shows_something)

    def is_backpropagated(self, read: Place) -> bool:
        """A plain `backward()` on this very tensor cannot be skipped."""
        calls = [_call_taking(each) for each in _unavoidable_uses(read)]
        return any(call and at == -1 and n.last_name(call) == "backward" and not call.arguments for call, at in calls)

    def operation(self, call: Place) -> tuple[str, list[n.Expression]]:
        """The name of the torch function or tensor method that is called, and its operands. Empty for another call."""
        node, module = call
        assert isinstance(node, n.Call)
        given = [each.value for each in node.arguments]
        try:
            functions, objects, own = self._origins.callees(call)
        except NotProved:
            base = node.callee.base if isinstance(node.callee, n.Attribute) else None
            is_method = base is not None and self._program.meaning(Place(node.callee, module)) is None
            return (n.last_name(node), [base, *given]) if base is not None and is_method else ("", [])
        names = set(map(_operation_named, functions))
        return (names.pop(), given) if len(names) == 1 and not objects and not own else ("", [])

    def layers(self, call: Place) -> list[Place]:
        """Where the call is of torch's own layers or losses: the calls that made them."""
        try:
            functions, objects, own = self._origins.callees(call)
            return objects if not functions and not own and all(map(self._is_layer, objects)) else []
        except NotProved:
            return []

    def is_loss(self, call: Place) -> bool:
        made = [trusted.kind_made_by(self._origins.library_name(each)) for each in self.layers(call)]
        is_function = operations.EFFECTS.get(self.operation(call)[0]) is Effect.LOSS and self._is_function(call)
        return is_function or (bool(made) and set(made) == {Kind.LOSS})

    def loader_of(self, origin: Origin) -> n.Call | None:
        """The `DataLoader` that collated it in the usual way, into a new tensor."""
        node = origin.node
        if (
            origin.route[:1] != (ANY,)
            or not isinstance(node, n.Call)
            or any(each.star == "*" for each in node.arguments)
        ):
            return None
        size = node.argument("batch_size", 1)
        is_usual = not node.argument("collate_fn", 6) and not (size and getattr(size.value, "value", 0) is None)
        may_hide_collate = any(each.star for each in node.arguments)
        needed = Assumption.NOTHING_IS_COLLATED_SPECIALLY if may_hide_collate else Assumption.LOADERS_KEEP_THEIR_COLLATE
        is_usual = is_usual and self._program.upholds(needed)
        return node if is_usual and self._origins.library_name(origin.place) == torch_names.DATA_LOADER else None

    def _is_function(self, call: Place) -> bool:
        try:
            return bool(self._origins.callees(call).functions)
        except NotProved:
            return False

    def _is_layer(self, made: Place, depth: int = 0) -> bool:
        name, (node, module) = self._origins.library_name(made), made
        if name == "torch.nn.Sequential" and isinstance(node, n.Call):
            layers = (each for given in node.arguments for each in self._origins.objects(Place(given.value, module)))
            is_complete = depth < _DEEPEST_SEQUENTIAL and not _may_be_extended(made)
            return is_complete and all(not each.route and self._is_layer(each.place, depth + 1) for each in layers)
        return re.fullmatch(r"torch\.nn\.[A-Z]\w+", name) is not None and not _GIVES_SEVERAL.fullmatch(name)

    def _all(self, place: Place, test: _Test, is_shown_by: Callable[[Place], bool]) -> bool:
        """Each origin passes the test, or some use that cannot be skipped would raise if it did not."""
        self._steps = self._steps + 1 if self._assumed else 0
        try:
            origins = self._origins.of(
                place, lambda step: not step.route and any(map(is_shown_by, _unavoidable_uses(step.place)))
            )
            return self._steps < _MOST_STEPS and all(self._passes(test, each) for each in origins)
        except NotProved:
            return False

    def _passes(self, test: _Test, origin: Origin) -> bool:
        """`x = x * 2` is a tensor if every other origin of `x` is one."""
        if (test, origin) in self._assumed:
            return True
        self._assumed.add((test, origin))
        try:
            return test(origin)
        finally:
            self._assumed.remove((test, origin))

    def _makes_tensor(self, origin: Origin) -> bool:
        node, module, route = origin
        if isinstance(node, n.Subscript | n.Attribute):
            is_tensor = isinstance(node, n.Subscript) or node.name in (*operations.VIEW_ATTRIBUTES, "data")
            return is_tensor and self.is_tensor(Place(node.base, module))
        if operands := arithmetic_operands(node):
            are_tensors = (self.is_tensor(Place(each, module)) for each in operands if not isinstance(each, n.Literal))
            if not self._program.upholds(Assumption.OPERATORS_ARE_ORDINARY):  # the other operand may have the last word
                return not all(isinstance(each, n.Literal) for each in operands) and all(are_tensors)
            return any(are_tensors)
        if not isinstance(node, n.Call):
            return False
        if layers := self.layers(origin.place):
            return not any("return_indices" in each.module.text(each.node) for each in layers)
        name, operands = self.operation(origin.place)
        effect = operations.EFFECTS.get(name, Effect.COMPUTE if name in (_ANY_FUNCTION, CONSTRUCTOR) else None)
        gives_several = name in operations.SPLITS | operations.ALWAYS_PAIRS | {"unique", "nonzero", "where", "type"}
        if effect in (None, *_NO_TENSOR) or (
            not route and (gives_several or (effect is Effect.RANK and len(operands) > 1))
        ):
            return False
        return self._is_function(origin.place) or self.is_tensor(Place(operands[0], module))

    def _makes_scalar(self, origin: Origin) -> bool:
        node, module, route = origin
        if route:
            return False
        if isinstance(node, n.Literal):
            return isinstance(node.value, int | float)
        if operands := arithmetic_operands(node):
            return all(self.is_scalar(Place(each, module)) for each in operands)
        if not isinstance(node, n.Call):
            return False
        if self.is_loss(origin.place):
            made = self.layers(origin.place)
            homes = {each.module for each in (*made, origin.place)}
            is_switched = bool(made) and not Assumption.LOSSES_KEEP_THEIR_REDUCTION.holds_in(*homes)
            outermost = self._origins.objects(Place(node.callee, module), unwrap=False) if made else []
            is_switched = is_switched or any(each.place not in made for each in outermost)  # one loss for each card
            return not is_switched and all(_reduces(each.node, 0 if made else 2) for each in made or [origin.place])
        name, operands = self.operation(origin.place)
        return (
            operations.EFFECTS.get(name) is Effect.REDUCE
            and len(operands) == 1
            and not any(each.star for each in node.arguments)
        )

    def _makes_something(self, origin: Origin) -> bool:
        node, _, route = origin
        if self.loader_of(origin) or self._makes_tensor(origin):
            return True
        if isinstance(node, n.Call) and not route:  # only the project's own objects answer these with None
            name = self.operation(origin.place)[0]
            is_known = name.removesuffix("_") in operations.EFFECTS or name in operations.FILLS
            return is_known and not self._program.files_with(f"def {name}(", rf"def {name}\(self")
        if isinstance(node, n.Attribute) and node.name == "data" and not route:
            return self._program.upholds(Assumption.DATA_IS_NEVER_NONE)
        is_slice = isinstance(node, n.Subscript) and any(
            isinstance(each, n.Slice) for each in n.descendants(node.index)
        )
        return not route and (is_slice or isinstance(node, n.Binary | n.Unary | n.Comparison | n.AugmentedAssign))

    def _shows_tensor(self, use: Place) -> bool:
        call, position = _call_taking(use)
        if call is None:
            return False
        if n.last_name(call) == "backward" and position == -1:
            # An imitation of a loss would need both.
            either = Assumption.OPERATORS_ARE_ORDINARY, Assumption.ONLY_TENSORS_HAVE_BACKWARD
            return any(map(self._program.upholds, either))
        return position in (0, 1) and self.is_loss(Place(call, use.module))

    def _shows_scalar(self, use: Place) -> bool:
        call, position = _call_taking(use)
        takes_gradient = call is not None and any(each.keyword != "retain_graph" for each in call.arguments)
        return call is not None and position == -1 and n.last_name(call) in ("backward", "item") and not takes_gradient

    def _shows_something(self, use: Place) -> bool:
        parent = use.module.variables.parents[use.node]
        return getattr(parent, "base", None) is use.node or self._shows_tensor(use)


def _operation_named(function: str) -> str:
    namespace, _, name = function.rpartition(".")
    if function == torch_names.VARIABLE:
        return "detach"
    if name in operations.TYPED_CONSTRUCTORS and namespace in ("torch", "torch.cuda"):
        return CONSTRUCTOR
    if namespace in operations.FUNCTION_NAMESPACES and name in operations.EFFECTS:
        return name
    return _ANY_FUNCTION if name in operations.ACTIVATIONS and namespace == "torch.nn.functional" else ""


def arithmetic_operands(node: n.Node) -> list[n.Expression]:
    """Empty for any other node."""
    if isinstance(node, n.Binary) and node.operator in ARITHMETIC:
        return [node.left, node.right]
    if isinstance(node, n.AugmentedAssign) and node.operator in ARITHMETIC:
        return [node.target, node.value]
    return [node.operand] if isinstance(node, n.Unary) and node.operator in "+-" else []


def _may_be_extended(sequential: Place) -> bool:
    statement = sequential.module.variables.statement(sequential.node)
    names = [re.escape(n.last_name(each)) for each in getattr(statement, "targets", ())] or [r"\w+"]
    changes = rf"add_module|\b(?:{'|'.join(names)})(?:\.(?:append|extend|insert)\(|\[.*\] *=[^=]| *\+=)"
    return bool(sequential.module.document.matches(changes))


def _reduces(call: n.Node, operands: int) -> bool:
    assert isinstance(call, n.Call)
    return all(
        each.keyword in _LEAVE_A_SCALAR
        or (each.keyword == "reduction" and getattr(each.value, "value", None) in ("mean", "sum", "batchmean"))
        for each in call.arguments[operands:]
    ) and not any(each.star for each in call.arguments)


def _call_taking(use: Place) -> tuple[n.Call | None, int | None]:
    """The call of which it is an argument, with its position. That is -1 for the receiver of a method."""
    parents = use.module.variables.parents
    parent = parents[use.node]
    call = parents.get(parent)
    if not isinstance(call, n.Call):
        return None, None
    if isinstance(parent, n.Argument):
        return call, None if parent.keyword or parent.star else call.arguments.index(parent)
    return call, -1 if call.callee is parent and isinstance(parent, n.Attribute) else None


def _unavoidable_uses(read: Place) -> Iterator[Place]:
    """Other reads of the same value that run whenever this one does, just before it or just after."""
    node, module = read
    variables = module.variables
    variable = variables.of[node] if isinstance(node, n.Name) else None
    if variable is None or variable.is_shared or variables.scope_of[node] is not variable.scope:
        return
    own, at = variables.statement(node), bisect_left(variable.reads, node.start, key=attrgetter("start"))
    is_guarded = variables.may_be_caught(node)
    for other in variable.reads[max(0, at - _NEAREST_READS) : at + _NEAREST_READS]:
        statement = variables.statement(other)
        first, last = sorted((statement, own), key=attrgetter("start"))
        if first is last or variables.loop_around(other) is not variables.loop_around(node):
            continue
        is_sure = variables.always_precedes(first, last) and _is_always_evaluated(Place(other, module))
        if is_sure and statement is last:
            between = n.Node(first.end, last.start)
            is_sure = not is_guarded and variables.parents.get(first) is variables.parents.get(last)
            is_sure = is_sure and not re.search(r"\b(?:continue|break|return|yield)\b", module.text(between))
        rebindings = [bisect_left(variable.bindings, each.start, key=attrgetter("start")) for each in (first, last)]
        if is_sure and rebindings[0] == rebindings[1]:
            yield Place(other, module)


def _is_always_evaluated(place: Place) -> bool:
    for each in place.module.variables.ancestors(place.node):
        if not isinstance(each, n.Attribute | n.Call | n.Argument | n.Binary | n.Subscript | n.Display):
            return isinstance(each, n.Assign) or (isinstance(each, n.Evaluate) and each.start == each.values[0].start)
    return False
