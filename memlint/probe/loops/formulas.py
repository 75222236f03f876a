"""Finds the expressions that only calculate, such as `SIZES[step // 1000]`, and compiles each by itself."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

from ..patching import Function
from .reading import calls_something, last_name, names_in, only_reports, pairs_of

_CONVERSIONS = frozenset({"int", "float", "round"})
_CURVES = frozenset(
    """abs min max pow sum len divmod sqrt isqrt exp log log2 log10 log1p sin cos tanh floor ceil gcd clip interp
    bisect bisect_left bisect_right searchsorted get""".split()  # noqa: SIM905
)
_DRAWS = frozenset(
    """random randint randrange integers uniform choice choices gauss normal normalvariate lognormal lognormvariate
    pareto paretovariate exponential expovariate geometric poisson zipf gamma gammavariate triangular""".split()  # noqa: SIM905
)
CALLED = _CONVERSIONS | _CURVES | _DRAWS
_PARTS = ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.IfExp | ast.Compare | ast.Subscript | ast.Tuple | ast.List
_TEXTS = ast.JoinedStr | ast.FormattedValue
_LEAVES = ast.Constant | ast.operator | ast.unaryop | ast.boolop | ast.cmpop | ast.Load
_FORMULAS = ast.BinOp | ast.IfExp | ast.Compare | ast.Subscript | ast.Call
_OTHER_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda
_NOT_VALUES = ast.Assert | ast.pattern | ast.arguments
_MOST_NODES = 300


@dataclass(frozen=True)
class Formula:
    expression: ast.expr
    """With the variables that are themselves calculated written out."""

    @cached_property
    def is_drawn(self) -> bool:
        return _draws(self.expression)

    @cached_property
    def names(self) -> frozenset[str]:
        return names_in(self.expression)

    @cached_property
    def looks_for_one_value(self) -> bool:
        """It may be true in a single step."""
        tests = (each.ops[0] for each in ast.walk(self.expression) if isinstance(each, ast.Compare))
        return any(isinstance(each, ast.Eq | ast.NotEq | ast.In | ast.NotIn) for each in tests)

    @cached_property
    def compiled(self) -> tuple[CodeType, Function]:
        """Code that gives its inputs in the script's frame, and a function of those."""
        inputs = _Inputs()
        body = inputs.visit(copy.deepcopy(self.expression))
        function = f"lambda {', '.join(inputs.names.values())}: {ast.unparse(body)}"
        return compile(f"[{', '.join(inputs.names)}]", "<inputs>", "eval"), eval(function, {})


def formulas_in(scope: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef) -> dict[ast.AST, Formula]:
    """The largest such expressions in a function or a module, unless they run in a straight line."""
    nodes = _own_nodes(scope)
    stores = Counter(each.id for each in nodes if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load))
    stores.update(each.arg for each in nodes if isinstance(each, ast.arg))
    definitions: dict[str, ast.expr] = {
        target.id: each.value
        for each in nodes
        if isinstance(each, ast.Assign) and isinstance(target := each.targets[0], ast.Name) and stores[target.id] == 1
        if isinstance(each.value, ast.BinOp | ast.Call | ast.Subscript | ast.IfExp | ast.JoinedStr)
        if _calculates(each.value) and not _draws(each.value)
        if not any(isinstance(part, ast.List) for part in ast.walk(each.value))  # it may be changed in place
    }
    found: dict[ast.AST, Formula] = {}
    pending: list[ast.AST] = list(scope.body)
    for node in pending:
        if isinstance(node, _FORMULAS) and _calculates(node):
            if not _is_left_to_conditions(node) and _bends(whole := _written_out(node, definitions)):
                found[node] = Formula(whole)
        elif not (isinstance(node, _OTHER_SCOPES | _NOT_VALUES) or _is_a_report(node) or _moves_a_cursor(node)):
            parts = ast.iter_child_nodes(node)
            pending += [each for each in parts if each is not getattr(node, "annotation", None)]
    return found


def is_repeatable(branch: ast.If) -> bool:
    """As `if step % 250 == 0: length = min(length + 5, longest)` is."""
    changes = [each for each in branch.body if isinstance(each, ast.Assign | ast.AugAssign)]
    prints = [each for each in branch.body if last_name(getattr(getattr(each, "value", each), "func", each)) == "print"]
    targets = [each.targets[0] if isinstance(each, ast.Assign) else each.target for each in changes]
    is_periodic = isinstance(branch.test, ast.Compare) and isinstance(getattr(branch.test.left, "op", None), ast.Mod)
    only_calculates = all(_calculates(each.value) for each in changes) and all(map(_is_input, targets))
    builds_on_itself = any(
        isinstance(each, ast.AugAssign) or last_name(target) in names_in(each.value)
        for target, each in zip(targets, changes, strict=True)
    )
    is_whole = builds_on_itself and len(changes) + len(prints) == len(branch.body) and not branch.orelse
    return is_periodic and only_calculates and is_whole


def _own_nodes(scope: ast.AST) -> list[ast.AST]:
    nodes = list(ast.iter_child_nodes(scope))
    for node in nodes:
        nodes += () if isinstance(node, _OTHER_SCOPES) else ast.iter_child_nodes(node)
    return nodes


def _is_a_report(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    return is_call and only_reports(node.value) and not calls_something([node])  # type: ignore[attr-defined]


def _moves_a_cursor(node: ast.AST) -> bool:
    """`cursor = (cursor + 1) % capacity` gives a place in a ring, and no size."""
    return isinstance(node, ast.Assign) and all(
        isinstance(value, ast.BinOp) and isinstance(value.op, ast.Mod) and names_in(target) <= names_in(value.left)
        for target, value in pairs_of(node.targets[0], node.value)
    )


def _is_input(node: ast.AST) -> bool:
    return _is_input(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def _calculates(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        is_known = _is_input(node.func) and last_name(node.func) in CALLED
        return is_known and all(map(_calculates, [*node.args, *(each.value for each in node.keywords)]))
    if isinstance(node, _PARTS | _TEXTS):
        return all(map(_calculates, ast.iter_child_nodes(node)))
    return isinstance(node, _LEAVES) or (_is_input(node) and isinstance(node.ctx, ast.Load))  # type: ignore[attr-defined]


def _draws(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) and last_name(each.func) in _DRAWS for each in ast.walk(node))


def _is_left_to_conditions(node: ast.expr) -> bool:
    """A test of a remainder or of a draw, which comes round again and again."""
    if isinstance(node, ast.IfExp):
        return _is_left_to_conditions(node.test)
    return isinstance(node, ast.Compare) and (isinstance(getattr(node.left, "op", None), ast.Mod) or _draws(node))


def _bends(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(op=ast.Mod(), left=ast.Constant(str())):  # a text that is formatted
            is_curve = False
        case ast.BinOp(op=ast.Mult() | ast.Div(), right=ast.Constant()) | ast.BinOp(op=ast.Mult(), left=ast.Constant()):
            is_curve = False
        case ast.BinOp():
            is_curve = not isinstance(node.op, ast.Add | ast.Sub | ast.MatMult)
        case ast.Call():
            is_curve = last_name(node.func) not in (*_CONVERSIONS, "len")
        case _:
            is_curve = isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant)
    return is_curve or any(map(_bends, ast.iter_child_nodes(node)))


def _written_out(node: ast.expr, definitions: dict[str, ast.expr]) -> ast.expr:
    class Writer(ast.NodeTransformer):
        nodes_left = _MOST_NODES

        def visit_Attribute(self, attribute: ast.Attribute) -> ast.AST:
            return attribute

        def visit_Name(self, name: ast.Name) -> ast.AST:
            if (value := definitions.get(name.id)) is None or value.lineno >= name.lineno or self.nodes_left <= 0:
                return name
            self.nodes_left -= len(list(ast.walk(value)))
            written: ast.AST = self.visit(copy.deepcopy(value))
            return written

    whole: ast.expr = Writer().visit(copy.deepcopy(node))
    return whole


class _Inputs(ast.NodeTransformer):
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """By each input's text, the parameter that stands for it."""

    def visit_Name(self, node: ast.expr) -> ast.AST:
        return ast.Name(self.names.setdefault(ast.unparse(node), f"_{len(self.names)}"), ast.Load())

    def visit_Attribute(self, node: ast.expr) -> ast.AST:
        return self.visit_Name(node)
