"""The cures that authors have written, and how to take each out so that every line stays where it is."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_GRAD_OFF = re.compile(r"(^|\.)(no_grad|inference_mode)(\(\))?$")
_EVALUATION = re.compile(r"(^|_)(val|valid\w*|eval\w*|test|predict|infer\w*)(_|$)")
_HOOK = re.compile(r"^on_|_step$|_epoch_end$")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.While)
_KEPT_GRAPH = frozenset({"accumulated-graph", "stored-graph", "carried-state"})


@dataclass
class Script:
    tree: ast.Module
    edits: list[tuple[int, int, int, bytes]] = field(default_factory=list)
    """The line, the two columns in bytes, and the new text."""

    def __post_init__(self) -> None:
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def around(self, node: ast.AST) -> list[ast.AST]:
        """Innermost first, up to its function."""
        found: list[ast.AST] = []
        while node in self._parents and not (found and isinstance(node, _FUNCTIONS)):
            found.append(node := self._parents[node])
        return found

    def loop_around(self, node: ast.AST) -> ast.AST | None:
        return next((each for each in self.around(node) if isinstance(each, _LOOPS)), None)

    def is_without_grad(self, node: ast.AST) -> bool:
        return any(map(_grad_switches, self.around(node)))

    def replace(self, node: ast.expr | ast.keyword, text: str) -> bool:
        """False, and no change, if it spans several lines."""
        if node.lineno == node.end_lineno and node.end_col_offset is not None:
            self.edits.append((node.lineno, node.col_offset, node.end_col_offset, text.encode()))
        return node.lineno == node.end_lineno

    def drop_call(self, call: ast.Call) -> None:
        """`x.method()` becomes `x`."""
        assert isinstance(call.func, ast.Attribute) and call.end_lineno and call.end_col_offset
        start = call.end_col_offset - len(f".{call.func.attr}()")
        self.edits.append((call.end_lineno, start, call.end_col_offset, b""))


@dataclass(frozen=True)
class Cure:
    take_out: Callable[[Script], Iterator[ast.stmt]]
    """Gives the statement or the function that each pitfall then lies in."""
    rules: frozenset[str]
    notes_count: bool = False
    """The rule says no more than a note where the code does not show the cost."""


def _methods(node: ast.AST, *names: str) -> list[ast.Call]:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return [each for each in calls if isinstance(each.func, ast.Attribute) and each.func.attr in names]


def _grad_switches(node: ast.AST) -> list[ast.expr]:
    managers = [each.context_expr for each in node.items] if isinstance(node, ast.With) else []
    return [each for each in (*managers, *getattr(node, "decorator_list", ())) if _GRAD_OFF.search(ast.unparse(each))]


def _collections(script: Script) -> Iterator[tuple[ast.stmt, ast.expr, ast.AST]]:
    """Each `total += x` and `items.append(x)` in a loop, with `x` and the loop."""
    for node in ast.walk(script.tree):
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
            value = node.value
        elif isinstance(node, ast.Expr) and _methods(node, "append")[:1] == [node.value]:
            value = next(iter(getattr(node.value, "args", ())), node.value)
        else:
            continue
        if (loop := script.loop_around(node)) is not None:
            yield node, value, loop


def _cut_in_training(method: str, *others: str) -> Callable[[Script], Iterator[ast.stmt]]:
    def take_out(script: Script) -> Iterator[ast.stmt]:
        for statement, value, loop in _collections(script):
            cuts = [each for each in _methods(value, method) if "loss" in ast.unparse(each).lower()]
            is_cut_twice = _methods(value, *others) or re.search(r"\.data\b|\b(float|round)\(", ast.unparse(value))
            if cuts and not is_cut_twice and _methods(loop, "backward") and not script.is_without_grad(statement):
                for each in cuts:
                    script.drop_call(each)
                yield statement

    return take_out


def _cpu(script: Script) -> Iterator[ast.stmt]:
    for statement, value, _ in _collections(script):
        is_output = re.search(r"out|logit|pred|feat|embed|score|prob", ast.unparse(value))
        is_last = _methods(value, "cpu")[:1] == [value] and not _methods(value, "argmax", "max")
        if isinstance(value, ast.Call) and is_last and is_output and script.is_without_grad(statement):
            script.drop_call(value)
            yield statement


def _no_grad(script: Script) -> Iterator[ast.stmt]:
    for call in _methods(script.tree, "numpy"):  # it raises on a graph, which would show that there is none
        assert call.func.end_lineno and call.func.end_col_offset
        column = call.func.end_col_offset - len("numpy")
        script.edits.append((call.func.end_lineno, column, column, b"detach()."))
    for node in ast.walk(script.tree):
        are_gone = [script.replace(each, "torch.autocast('cuda')") for each in _grad_switches(node)]
        scopes = [node] if isinstance(node, _FUNCTIONS) else script.around(node) if are_gone else []
        function = next((each for each in scopes if isinstance(each, _FUNCTIONS)), None)
        is_evaluation = are_gone and all(are_gone) and function is not None and _is_evaluation(function.name.lower())
        if (
            function is not None
            and is_evaluation
            and any(isinstance(each, _LOOPS) for each in (*scopes, *ast.walk(node)))
        ):
            yield function


def _is_evaluation(name: str) -> bool:
    return _EVALUATION.search(name) is not None and _HOOK.search(name) is None


def _map_location(script: Script) -> Iterator[ast.stmt]:
    for call in _methods(script.tree, "load"):
        around = script.around(call)
        is_resuming = re.search(r"optim\w*\.load_state_dict", ast.unparse(around[-1]))
        for keyword in (each for each in call.keywords if each.arg == "map_location" and "cpu" in ast.unparse(each)):
            if is_resuming and isinstance(around[-1], _FUNCTIONS) and script.replace(keyword, "map_location=None"):
                yield next(each for each in around if isinstance(each, ast.stmt))


def _reset(script: Script) -> Iterator[ast.stmt]:
    storing = re.compile(r"AUROC|AveragePrecision|Spearman|PrecisionRecallCurve|Retrieval[A-Z]")
    assignments = (each for each in ast.walk(script.tree) if isinstance(each, ast.Assign))
    metrics = {ast.unparse(each.targets[0]) for each in assignments if storing.search(ast.unparse(each.value))}
    resets = [each for each in _methods(script.tree, "reset") if ast.unparse(each).removesuffix(".reset()") in metrics]
    reset = {ast.unparse(each).removesuffix(".reset()") for each in resets if script.replace(each, "None")}
    for call in (each for each in ast.walk(script.tree) if isinstance(each, ast.Call)):
        if (name := ast.unparse(call.func).removesuffix(".update")) in reset:
            reset.remove(name)
            yield next(each for each in script.around(call) if isinstance(each, ast.stmt))


def _close(script: Script) -> Iterator[ast.stmt]:
    for call in (each for each in _methods(script.tree, "close") if ast.unparse(each.func) == "plt.close"):
        loop = script.loop_around(call)
        if not script.replace(call, "None") or not isinstance(loop, ast.stmt):
            continue
        if _methods(loop, "figure", "subplots") and _methods(loop, "backward") and not _methods(loop, "show"):
            yield loop


CURES = {
    "item": Cure(_cut_in_training("item", "detach", "numpy"), _KEPT_GRAPH),
    "detach": Cure(_cut_in_training("detach", "item", "numpy", "tolist"), _KEPT_GRAPH),
    "no_grad": Cure(_no_grad, _KEPT_GRAPH | {"missing-no-grad"}),
    "cpu": Cure(_cpu, frozenset({"device-accumulation"}), notes_count=True),
    "map_location": Cure(_map_location, frozenset({"checkpoint-on-device"}), notes_count=True),
    "reset": Cure(_reset, frozenset({"unreset-metric"})),
    "plt.close": Cure(_close, frozenset({"unclosed-figure"})),
}
