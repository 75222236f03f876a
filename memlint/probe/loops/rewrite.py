"""Compiles the user's code with hooks around its loops and comparisons. Files and line numbers stay as they are."""

from __future__ import annotations

import ast
import copy
import dataclasses
import re
import runpy
import warnings
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .. import places
from ..patching import Function, replace, wrap
from ..trace import Line
from .arms import Arm, Origins, arm_of, assignments_in, what_follows
from .formulas import formulas_in, is_repeatable
from .idle_hooks import HOOKS, TESTS, Hooks, use
from .reading import (
    KNOWN,
    assigns,
    awaits,
    called_in,
    calls_something,
    following_counters,
    gives_lengths,
    is_capped_count,
    is_exit,
    is_lazy,
    kept_locals,
    last_name,
    multiplies_itself,
    names_in,
    names_of,
    reads_a_clock,
    reads_values,
    returned_tests,
    selects,
    stores_item,
    tests_for_a_power_of_two,
    trims,
    yields,
    zeroed_in,
)
from .sources import SOURCES, LoopSource, Place, TestSource

_COMPILERS = re.compile(r"jit|vectorize|stencil|cfunc|kernel|script$|^func$|^function$")
"""They read a function's bytecode or source, and cannot take the hooks."""
_SCHEDULED_CALLBACKS = re.compile(r"lightning.*callbacks.(finetuning|stochastic_weight_avg|pruning)\.py$")
"""They change the model at a given epoch, as the user's own branches do."""
_OUT_OF_MEMORY = re.compile(r"OutOfMemory|out of memory")
_LENGTHS = frozenset({"len", "shape", "size", "numel", "capacity"})
_EAGER_CONSUMERS = frozenset({"sum", "max", "min", "list", "tuple", "sorted", "mean", "fmean"})


def install(library_files: list[str]) -> None:
    places.hooked_libraries.update(library_files)
    use(Hooks())
    wrap(SourceFileLoader, "get_code", _get_code)
    replace(runpy, compile=lambda source, path, *rest: compiled(source, path))  # how `spawn` loads the main script


def is_rewritten(path: str) -> bool:
    return places.is_users(path) or path in places.hooked_libraries or bool(_SCHEDULED_CALLBACKS.search(path))


def compiled(source: bytes, path: str) -> CodeType:
    plain = compile(source, path, "exec", dont_inherit=True)
    if not is_rewritten(path):
        return plain
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they have just been given
            tree = ast.parse(source, path)
            tree = ast.fix_missing_locations(_Rewriter(path, tree).visit(tree))
            return compile(tree, path, "exec", dont_inherit=True)
    except RecursionError:
        return plain


def _get_code(original: Function, loader: SourceFileLoader, name: str) -> Any:
    if type(loader) is not SourceFileLoader or not is_rewritten(loader.path):
        return original(loader, name)
    return compiled(loader.get_data(loader.path), loader.path)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, path: str, tree: ast.Module) -> None:
        self._path, self._count = path, 0
        self._names = names_of(tree)
        KNOWN.update(self._names)
        self._compiled_elsewhere = {
            each.args[0].id
            for each in ast.walk(tree)
            if isinstance(each, ast.Call) and each.args and isinstance(each.args[0], ast.Name) and _compiles(each.func)
        }
        self._test = TestSource()
        self._answers: dict[ast.Compare, str] = {}
        """Each with the function that returns it, as for `while not solver.is_done():`."""
        self._changing: frozenset[str] = frozenset()
        """The names whose values may differ from one step to the next."""
        self._assigned: dict[str, list[ast.expr]] = {}
        """In the outermost loop of this function, or else in the function."""
        self._is_in_loop = False
        self._positions: frozenset[str] = frozenset()
        self._explores = path not in places.hooked_libraries
        """A library's branches are followed by their counters only. Most others guard against misuse."""
        self._formulas = formulas_in(tree) if self._explores else {}
        # Arms are read once they are met, when the tree itself has its hooks.
        plain = copy.deepcopy(tree)
        self._plain: dict[ast.AST, Any] = dict(zip(ast.walk(tree), ast.walk(plain), strict=True))
        self._following = what_follows(plain)

    def visit(self, node: ast.AST) -> Any:
        formula, visited = self._formulas.pop(node, None), super().visit(node)
        if formula is None:
            return visited
        SOURCES.formulas[place := self._place(visited)] = formula
        return _hook("formula", place, visited)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if node.name in self._compiled_elsewhere or any(map(_compiles, node.decorator_list)):
            return node
        outer = self._changing, self._assigned, self._is_in_loop
        self._changing = following_counters(node, KNOWN.counters)
        self._assigned, self._is_in_loop = assignments_in(self._plain[node]), False
        self._formulas |= formulas_in(node) if self._explores else {}
        for each in kept_locals(node):  # the probe's own look at the frame would change that dictionary
            each.func = ast.Attribute(ast.copy_location(ast.Call(each.func, [], []), each), "copy", ast.Load())
        self._answers |= dict.fromkeys(returned_tests(node), node.name)
        self.generic_visit(node)
        self._changing, self._assigned, self._is_in_loop = outer
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.test = _hook("asserted", None, node.test) if reads_values(node.test) else node.test
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        # A generator's loop is cut by cutting the loop that it feeds.
        place = (
            None
            if yields(node)
            else self._loop(node, LoopSource(self._line(node), names_in(node), awaits=awaits(node)))
        )
        outer, self._positions = self._positions, self._positions | _position_of(node)
        self._visit_loop(node)
        self._positions = outer
        if selects(plain := self._plain[node]):
            self._watch_entry(node, plain)
        if place is not None:
            node.iter = _hook("over", place, node.iter)
        elif gives_lengths(plain):
            node.iter = _hook("longest_first", None, node.iter)
        else:
            is_endless = isinstance(node.iter, ast.Call) and last_name(node.iter.func) == "count"
            node.iter = _hook("counted_without_end" if is_endless else "counted", None, node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        if node.orelse or yields(node) or awaits(node):  # a worker's loop follows the one that feeds it
            test, node.test = self._visit_test(node.test, TestSource(ends_loop=not awaits(node))), ast.Constant(True)
            self.generic_visit(node)
            node.test = test
            return node
        never_ends = isinstance(node.test, ast.Constant) and not is_exit(node.body)
        place = self._loop(node, LoopSource(self._line(node), names_in(node), never_ends))
        test, node.test = (
            self._visit_test(node.test, TestSource(ends_loop=True, trims=trims(node.body[:1]))),
            ast.Constant(True),
        )
        self._visit_loop(node)
        leave = ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), test), [ast.Break()], []), test)
        rounds = ast.copy_location(_hook("rounds", place), test)
        return ast.copy_location(ast.For(_ignored(), rounds, [leave, *node.body], []), node)

    def visit_If(self, node: ast.If) -> ast.AST:
        leaves = is_exit([*node.body, *node.orelse])
        branches, plain = [*node.body, *node.orelse], self._plain[node]
        skips_the_rest = isinstance(node.body[-1], ast.Continue | ast.Return)
        source = TestSource(
            ends_loop=leaves,
            called=called_in(branches),
            plainly_guards_work=calls_something(branches) or assigns(branches) or skips_the_rest,
            trims=trims(branches),
            fills_in=skips_the_rest or stores_item(branches),
            arms=self._arms(plain.test, [*plain.orelse, *self._following.get(plain, ())], plain.body),
            is_a_ramp=multiplies_itself(node.body),
            restarts_streak=not leaves and bool(zeroed_in(node.body) & names_in(node.test)),
        )
        test, node.test = self._visit_test(node.test, source), ast.Constant(True)
        place = (*self._line(plain.test), self._count)
        self.generic_visit(node)
        node.test = test
        if is_repeatable(plain) and place in SOURCES.tests:
            SOURCES.tests[place] = dataclasses.replace(SOURCES.tests[place], is_repeatable=True)
            return ast.copy_location(ast.For(_ignored(), _hook("times", place, test), node.body, []), node)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        plain = self._plain[node]
        source = TestSource(arms=self._arms(plain.test, [plain.orelse], [plain.body]))
        test, node.test = self._visit_test(node.test, source), ast.Constant(True)
        self.generic_visit(node)
        node.test = test
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        for handler, plain in zip(node.handlers, self._plain[node].handlers, strict=True):
            # A job that fits never runs out of memory.
            if not _OUT_OF_MEMORY.search(ast.unparse(plain)):
                place = self._place(handler)
                SOURCES.tests[place] = TestSource(arms=self._arms(ast.Constant(True), [], plain.body))
                for block, has_failed in ((node.body, False), (handler.body, True)):
                    call = _hook("attempt", place, ast.copy_location(ast.Constant(has_failed), block[0]))
                    block.insert(0, ast.copy_location(ast.Expr(call), block[0]))
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        place = self._comprehension(node)
        return node if place is None else _hook("gathered", place, node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        argument = node.args[0] if len(node.args) == 1 else None
        if name in _EAGER_CONSUMERS and isinstance(argument, ast.GeneratorExp):
            place = self._comprehension(argument)
            return node if place is None or name != "list" else _hook("gathered", place, node)
        names = names_in(node)
        self.generic_visit(node)
        if node.keywords or any(isinstance(each, ast.Starred) for each in node.args):
            return node
        if name == "list" and isinstance(argument, ast.Call) and is_lazy(names):
            place = self._loop(node, LoopSource(self._line(node), names))
            node.args = [_hook("over", place, node.args[0])]
            return _hook("gathered", place, node)
        if name in ("tee", "cycle"):
            return _hook("keeping", None, node)
        if name == "islice" and len(node.args) == 2:
            return ast.copy_location(_hook("first", None, node.func, *node.args), node)
        if name == "pop" and len(node.args) == 2 and isinstance(node.func, ast.Attribute):
            return ast.copy_location(_hook("expired", None, node.func.value, *node.args), node)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if is_capped_count(node) and isinstance(call := node.value, ast.Call):
            self._formulas.pop(call, None)
            self.generic_visit(node)
            SOURCES.tests[place := self._place(node)] = TestSource(names_counter=True)
            node.value = _hook("capped", place, call.func, *call.args)
            return node
        self.generic_visit(node)
        # As in `queue = torch.cat([new, queue])[:size]`.
        if isinstance(value := node.value, ast.Subscript) and names_in(node.targets[0]) <= names_in(value.value):
            value.value = _hook("window", None, value.value)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 2 and _can_be_read_twice(middle := node.comparators[0]):
            halves = (
                ast.Compare(node.left, node.ops[:1], [middle]),
                ast.Compare(copy.deepcopy(middle), node.ops[1:], node.comparators[1:]),
            )
            return ast.copy_location(
                ast.BoolOp(ast.And(), [self.visit(ast.copy_location(each, node)) for each in halves]), node
            )
        is_streak, names_counter = (bool(names_in(node) & each) for each in (self._names.streaks, self._names.counters))
        is_scaled = any(last_name(each) in self._names.scaled for each in (node.left, *node.comparators))
        is_clock, division = reads_a_clock(node), self._division_behind(node.left)
        source = dataclasses.replace(self._source_of(node), measures_length=not _LENGTHS.isdisjoint(names_in(node)))
        if getattr(node.left, "id", None) in self._positions and isinstance(node.comparators[0], ast.Constant):
            source = dataclasses.replace(source, is_of_a_position=True)
        if answers := self._answers.get(node):
            source = dataclasses.replace(source, answers=answers, ends_loop=answers in KNOWN.loop_tests)
        self.generic_visit(node)
        left, test, right = node.left, type(node.ops[0]).__name__, node.comparators[0]
        is_text = any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in (left, right))
        if len(node.ops) > 1 or test not in TESTS or is_text:
            return node
        source = dataclasses.replace(source, is_streak=is_streak, names_counter=names_counter, is_clock=is_clock)
        is_of_patience = is_streak and "patience" in last_name(right)
        source = dataclasses.replace(source, is_scaled=is_scaled, is_of_patience=is_of_patience)
        SOURCES.tests[place := self._place(node)] = source
        if isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mod) and test in ("Eq", "NotEq"):
            return ast.copy_location(_hook("remainder", place, ast.Constant(test), left.left, left.right, right), node)
        if division and test in ("Eq", "NotEq"):
            return ast.copy_location(_hook("known_remainder", place, ast.Constant(test), *division, left, right), node)
        return ast.copy_location(_hook("compare", place, ast.Constant(test), left, right), node)

    def _division_behind(self, tested: ast.expr) -> list[ast.expr]:
        """The `step` and `period`, for a variable that only `step % period` or `divmod(step, period)` assigns."""
        match self._assigned.get(tested.id) if isinstance(tested, ast.Name) and self._is_in_loop else None:
            case [ast.BinOp(dividend, ast.Mod(), divisor) | ast.Call(ast.Name("divmod"), [dividend, divisor], [])]:
                are_plain = all(isinstance(each, ast.Name | ast.Constant) for each in (dividend, divisor))
                is_earlier = dividend.lineno < tested.lineno
                return [copy.deepcopy(dividend), copy.deepcopy(divisor)] if are_plain and is_earlier else []
        return []

    def _watch_entry(self, loop: ast.For, plain: ast.For) -> None:
        """A loop over the finished episodes, say, is like a handler: only waiting shows what it keeps."""
        place = self._place(loop)
        SOURCES.tests[place] = TestSource(arms=self._arms(ast.Constant(True), [], plain.body), enters_loop=True)
        loop.iter = _hook("selection", place, loop.iter)
        entered = _hook("attempt", place, ast.copy_location(ast.Constant(True), loop.body[0]))
        loop.body.insert(0, ast.copy_location(ast.Expr(entered), loop.body[0]))

    def _arms(self, test: ast.expr, *blocks: Any) -> tuple[Arm, Arm]:
        if not self._explores:
            return Arm(), Arm()
        if_false, if_true = (arm_of(e, names_in(test), KNOWN, is_in_loop=self._is_in_loop) for e in blocks)
        return if_false, if_true

    def _source_of(self, test: ast.expr) -> TestSource:
        """For one part of the test that is being visited."""
        is_computed = not names_in(test).isdisjoint(self._changing)
        origins, is_of_powers = Origins.of(test, self._assigned), tests_for_a_power_of_two(test)
        return dataclasses.replace(self._test, origins=origins, is_computed=is_computed, is_of_powers=is_of_powers)

    def _visit_test(self, test: ast.expr, source: TestSource) -> ast.expr:
        """Each part that `and`, `or` and `not` join gets a hook of its own."""
        outer, self._test = self._test, dataclasses.replace(source, decides=True)
        if isinstance(test, ast.BoolOp):
            test.values = [self._visit_test(each, source) for each in test.values]
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test.operand = self._visit_test(test.operand, dataclasses.replace(source, arms=source.arms[::-1]))
        elif isinstance(test, ast.BinOp) and isinstance(test.op, ast.Mod) and not isinstance(test.left, ast.Constant):
            self._formulas.pop(test, None)
            zero = ast.copy_location(ast.Constant(0), test)
            test = self.visit(ast.copy_location(ast.Compare(test, [ast.NotEq()], [zero]), test))
        elif isinstance(test, ast.Compare | ast.Constant):
            test = self.visit(test)
        else:
            is_counter = (getattr(test, "id", None) or getattr(test, "attr", None)) in self._names.counters
            asks = last_name(test.func if isinstance(test, ast.Call) else test)
            own, self._test = self._source_of(test), dataclasses.replace(source, arms=(Arm(), Arm()))
            test = self.visit(test)
            if is_counter or source.has_acting_arm:
                SOURCES.tests[place := self._place(test)] = dataclasses.replace(
                    own, names_counter=is_counter, asks=asks
                )
                test = _hook("truth", place, test)
        self._test = outer
        return test

    def _visit_loop(self, node: ast.For | ast.While) -> None:
        stored = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        outer = self._changing, self._assigned, self._is_in_loop
        self._changing = frozenset(each.id for each in stored)
        self._assigned = self._assigned if self._is_in_loop else assignments_in(self._plain[node])
        self._is_in_loop = True
        self.generic_visit(node)
        self._changing, self._assigned, self._is_in_loop = outer

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Place | None:
        names, first = names_in(node), node.generators[0]
        may_work_for_items = isinstance(first.iter, ast.Name | ast.Attribute) or is_lazy(names_in(first.iter))
        self.generic_visit(node)
        if first.is_async or awaits(node) or not (calls_something([node.elt]) or may_work_for_items):
            return None
        place = self._loop(node, LoopSource(self._line(node), names))
        first.iter = _hook("over", place, first.iter)
        return place

    def _loop(self, node: ast.stmt | ast.expr, source: LoopSource) -> Place:
        SOURCES.loops[place := self._place(node)] = source
        return place

    def _line(self, node: ast.stmt | ast.expr | ast.excepthandler) -> Line:
        return self._path, node.lineno

    def _place(self, node: ast.stmt | ast.expr | ast.excepthandler) -> Place:
        self._count += 1
        return *self._line(node), self._count


def _hook(name: str, place: Place | None, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    given = [] if place is None else [ast.Constant(place)]  # type: ignore[arg-type]
    call = ast.Call(function, [*given, *arguments], [])
    return ast.copy_location(call, arguments[-1]) if arguments else call


def _can_be_read_twice(node: ast.expr) -> bool:
    plain = ast.Name | ast.Attribute | ast.Subscript | ast.BinOp | ast.Constant | ast.operator | ast.expr_context
    return all(
        isinstance(each, plain) or (isinstance(each, ast.Call) and getattr(each.func, "id", "") == "len")
        for each in ast.walk(node)
    )


def _ignored() -> ast.expr:
    return ast.Attribute(ast.Name(HOOKS, ast.Load()), "ignored", ast.Store())


def _compiles(function: ast.expr) -> bool:
    function = function.func if isinstance(function, ast.Call) else function
    return bool(_COMPILERS.search(getattr(function, "id", None) or getattr(function, "attr", "")))


def _position_of(loop: ast.For) -> frozenset[str]:
    match loop.target, loop.iter:
        case (ast.Name(name), ast.Call(ast.Name("range"))) | (
            ast.Tuple([ast.Name(name), _]),
            ast.Call(ast.Name("enumerate")),
        ):
            return frozenset([name])
    return frozenset()
