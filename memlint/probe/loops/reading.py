"""Facts that the shortening of loops reads off the user's syntax."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_ONLY_REPORTS = re.compile(
    r"(^|_)(p?print|log(?!_?(softmax|prob|sigmoid))|save(fig|txt|z)?|write(row|line)?s?|format|flush|dumps?|plot)(_|$)|"
    r"^(add_\w+|set_(postfix|description)\w*|info|debug|warn\w*|item|time|join|str|int|float|round|len|sum|max|min|"
    r"mean|state_dict|open|close|makedirs|exit|numel|size)$",
    re.IGNORECASE,
)
_ADDS_TO_A_JOB = re.compile(r"sample|image|eval|logit|add_(module|param_group|adapter|tokens)")
_ADD_OR_TAKE = ("append", "pop", "popleft", "popitem", "clear", "heappush", "heappop")
_CONVERTING = ("int", "float", "str", "len")
_SELECTING = frozenset({"nonzero", "flatnonzero", "where", "argwhere"})
_READ_VALUES = frozenset({"all", "any", "sum", "max", "min", "mean", "norm", "item", "allclose", "equal", "isfinite"})
_CLOCKS = {"time", "monotonic", "perf_counter", "now"}
STORES = "<stores>"
"""Among what a function mentions, where it stores under a key."""
_FRAMEWORK_COUNTERS = {"global_step", "current_epoch"}


@dataclass
class Names:
    """Of variables and attributes alike."""

    counters: set[str] = field(default_factory=set)
    """Something is added to them, as in `step += 1`."""
    capped: set[str] = field(default_factory=set)
    """Counters that stop at a `min()`."""
    scaled: set[str] = field(default_factory=set)
    """They are multiplied by something, as in `epsilon *= 0.999`."""
    indices: set[str] = field(default_factory=set)
    streaks: set[str] = field(default_factory=set)
    """One branch adds to them and another sets them back to 0, or a new best value does."""
    generators: set[str] = field(default_factory=set)
    released: set[str] = field(default_factory=set)
    """Collections from which an entry is removed by its key."""
    heaps: set[str] = field(default_factory=set)
    loop_tests: set[str] = field(default_factory=set)
    """The properties and functions that a `while` asks."""
    stoppers: set[str] = field(default_factory=lambda: {"should_stop", "should_training_stop", "stop_training"})
    """Flags whose truth ends a loop."""
    of_functions: dict[str, frozenset[str]] = field(default_factory=dict)
    """What the functions of each name mention."""

    working: set[str] = field(default_factory=set)
    """Functions that are named as if they only printed, logged or saved, and do more."""

    def do_more(self, called: frozenset[str]) -> bool:
        return not self.working.isdisjoint(called)

    def reached_from(self, names: frozenset[str]) -> frozenset[str]:
        """With all that the functions among them mention."""
        pending, reached = list(names), set(names)
        for name in pending:
            pending += (new := self.of_functions.get(name, frozenset()) - reached)
            reached |= new
        return frozenset(reached)

    def lead_to_training(self, names: frozenset[str]) -> bool:
        return "backward" in self.reached_from(names)

    def update(self, other: Names) -> None:
        for name, mentioned in other.of_functions.items():
            self.of_functions[name] = mentioned.union(self.of_functions.get(name, ()))
        self.working |= other.working
        reporting = [each for each in self.of_functions if _sounds_like_a_report(each)] if self.working else []
        while more := {each for each in reporting if self.do_more(self.of_functions[each])} - self.working:
            self.working |= more
        self.counters |= other.counters
        self.capped |= other.capped
        self.scaled |= other.scaled
        self.indices |= other.indices
        self.streaks |= other.streaks
        self.generators |= other.generators
        self.released |= other.released
        self.heaps |= other.heaps
        self.loop_tests |= other.loop_tests
        self.stoppers |= other.stoppers


KNOWN = Names()
"""Of all the files that have been compiled so far."""


def names_of(tree: ast.AST) -> Names:
    found = Names(counters=_counted_in([tree]))
    compared = {last_name(each.left) for each in ast.walk(tree) if isinstance(each, ast.Compare)}
    for node in ast.walk(tree):
        if isinstance(node, ast.While) or (isinstance(node, ast.If) and is_exit(node.body[-1:])):
            found.stoppers |= _flags_in(node.test)
        if isinstance(node, ast.While):
            found.loop_tests |= _flags_in(node.test) | (called_in([node.test]) - {"len"})
        elif isinstance(node, ast.Subscript):
            found.indices |= _positions_in(node.slice)
            found.released |= {last_name(node.value)} if isinstance(node.ctx, ast.Del) else set()
        elif isinstance(node, ast.Call) and last_name(node.func) == "heappush":
            found.heaps.update(map(last_name, node.args[:1]))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            found.released |= {last_name(node.func.value)} if node.func.attr == "pop" and node.args else set()
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found.of_functions[node.name] = names_in(node).union(
                found.of_functions.get(node.name, ()), [STORES] * stores_item(node.body)
            )
            found.generators |= {node.name} if yields(node) else set()
            if _sounds_like_a_report(node.name) and (calls_something(node.body) or _stores_for_later(node.body)):
                found.working.add(node.name)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            found.of_functions[last_name(node.targets[0]) or "<lambda>"] = names_in(node.value)
        elif isinstance(node, ast.Assign) and is_capped_count(node):
            found.capped.add(last_name(node.targets[0]))
        elif isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Mult | ast.Div):
            found.scaled |= {last_name(node.target)} - {""}
        elif isinstance(node, ast.If):
            for one, other in ((node.body, node.orelse), (node.orelse, node.body)):
                found.streaks |= (zeroed := zeroed_in(one)) and zeroed & _counted_in(other)
            if _notes_a_best(node.body):
                found.streaks |= zeroed_in(walk(node.body)) & found.counters & compared
    found.indices -= {"self"}
    return found


def names_in(tree: ast.AST) -> frozenset[str]:
    return frozenset(filter(None, map(last_name, ast.walk(tree))))


def following_counters(function: ast.AST, counters: set[str]) -> frozenset[str]:
    """The variables that it works out from a counter, as in `weight = max(0, self.global_step / warmup - 1)`."""
    assignments = (each for each in ast.walk(function) if isinstance(each, ast.Assign))
    moving = (each for each in assignments if names_in(each.value) & (counters | _FRAMEWORK_COUNTERS))
    return frozenset(each.targets[0].id for each in moving if isinstance(each.targets[0], ast.Name))


def returned_tests(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.Compare]:
    """In its last statement, or in the variables which that returns."""
    if not isinstance(answer := function.body[-1], ast.Return):
        return []
    flags = _flags_in(answer.value) if answer.value else set()
    given = [each for each in function.body if isinstance(each, ast.Assign) and last_name(each.targets[0]) in flags]
    return [each for each in walk([*given, answer]) if isinstance(each, ast.Compare)]


def kept_locals(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.Call]:
    """The calls of `locals()` or `vars()` whose result is stored or handed on."""
    given: list[ast.AST | None] = []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.keyword):
            given.append(node.value)
        elif isinstance(node, ast.Call) and last_name(node.func) not in ("exec", "eval"):
            given += node.args
    calls = (each for each in given if isinstance(each, ast.Call) and not each.args)
    return [each for each in calls if getattr(each.func, "id", "") in ("locals", "vars")]


def is_lazy(names: frozenset[str]) -> bool:
    """An iterable that mentions these does its work as its items are drawn."""
    return not KNOWN.generators.isdisjoint(names) or ("map" in names and names.isdisjoint(_CONVERTING))


def selects(loop: ast.For) -> bool:
    return not _SELECTING.isdisjoint(called_in([loop.iter]))


def gives_lengths(loop: ast.For) -> bool:
    """As `for length in SHOTS: for i in range(length):` does."""
    inner = (each.iter for each in walk(loop.body) if isinstance(each, ast.For))
    ranges = (each for each in inner if isinstance(each, ast.Call) and last_name(each.func) == "range")
    return not isinstance(loop.iter, ast.Call) and any(names_in(loop.target) & names_in(each) for each in ranges)


def reads_values(test: ast.expr) -> bool:
    """Of a tensor, as opposed to its shape."""
    calls = (each.func for each in ast.walk(test) if isinstance(each, ast.Call))
    return any(isinstance(each, ast.Attribute) and each.attr in _READ_VALUES for each in calls)


def reads_a_clock(test: ast.expr) -> bool:
    return any(isinstance(each, ast.Sub) for each in ast.walk(test)) and not _CLOCKS.isdisjoint(names_in(test))


def calls_something(nodes: Iterable[ast.AST]) -> bool:
    """Other than to print, log or save."""
    return any(isinstance(each, ast.Call) and not only_reports(each) for each in walk(nodes))


def yields(tree: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(tree))


def awaits(tree: ast.AST) -> bool:
    return any(isinstance(each, ast.Await | ast.AsyncFor | ast.AsyncWith) for each in ast.walk(tree))


def assigns(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(each, ast.Assign | ast.AugAssign) for each in walk(nodes))


def stores_item(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Store) for each in walk(nodes))


def _stores_for_later(nodes: Iterable[ast.AST]) -> bool:
    parts = (each for each in walk(nodes) if isinstance(each, ast.Subscript | ast.Attribute))
    return any(isinstance(each.ctx, ast.Store) for each in parts)


def trims(nodes: Iterable[ast.AST]) -> bool:
    return any(
        isinstance(each, ast.Delete)
        or (isinstance(each, ast.Call) and last_name(each.func) in _ADD_OR_TAKE)
        or (
            isinstance(each, ast.Assign)
            and any(isinstance(value, ast.List | ast.Subscript) for _, value in pairs_of(each.targets[0], each.value))
        )
        for each in walk(nodes)
    )


def only_reports(call: ast.Call) -> bool:
    """By its name. `Names.do_more` tells where the user's own function belies that."""
    return _sounds_like_a_report(last_name(call.func))


def _sounds_like_a_report(name: str) -> bool:
    return bool(_ONLY_REPORTS.search(name)) and name.count("_") <= 2 and not _ADDS_TO_A_JOB.search(name)


def called_in(nodes: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(last_name(each.func) for each in walk(nodes) if isinstance(each, ast.Call))


def tests_for_a_power_of_two(test: ast.expr) -> bool:
    match test.left if isinstance(test, ast.Compare) else test:
        case ast.BinOp(number, ast.BitAnd(), ast.BinOp(same, ast.Sub(), ast.Constant(1))):
            return ast.unparse(number) == ast.unparse(same)
    return False


def is_exit(statements: list[ast.stmt]) -> bool:
    """True if they may leave the loop that they stand in."""
    pending: list[tuple[ast.AST, bool]] = [(each, False) for each in statements]
    for node, is_nested in pending:
        if isinstance(node, ast.Return | ast.Raise) or (isinstance(node, ast.Break) and not is_nested):
            return True
        if isinstance(node, ast.Call) and last_name(node.func) in ("exit", "_exit", "quit"):
            return True
        pending += [(each, is_nested or isinstance(node, ast.For | ast.While)) for each in ast.iter_child_nodes(node)]
    return False


def _flags_in(test: ast.AST) -> set[str]:
    is_compound = isinstance(test, ast.BoolOp | ast.UnaryOp)
    return set().union(*map(_flags_in, ast.iter_child_nodes(test))) if is_compound else {last_name(test)} - {""}


def _positions_in(index: ast.AST) -> set[str]:
    """The names in a subscript that could leave its range, as opposed to those that pick from a schedule."""
    if isinstance(index, ast.Call) or (isinstance(index, ast.BinOp) and isinstance(index.op, ast.Mod | ast.FloorDiv)):
        return set()
    return {last_name(index)}.union(*map(_positions_in, ast.iter_child_nodes(index))) - {""}


def _counted_in(nodes: Iterable[ast.AST]) -> set[str]:
    found = set()
    for node in walk(nodes):
        if (
            isinstance(node, ast.AugAssign)
            and isinstance(node.op, ast.Add | ast.Sub)
            and not calls_something([node.value])
        ):
            found.add(last_name(node.target) or _text_key(node.target))
        elif isinstance(node, ast.Assign):
            for target, value in pairs_of(node.targets[0], node.value):
                is_a_count = isinstance(value, ast.BinOp) or is_capped_count(node)
                found |= {last_name(target)} & names_in(value) if is_a_count else set()
    return found


def _text_key(node: ast.AST) -> str:
    key = getattr(getattr(node, "slice", None), "value", None)
    return key if isinstance(key, str) else ""


def is_capped_count(node: ast.Assign) -> bool:
    """As `filled = min(capacity, filled + len(batch))` is."""
    call, name = node.value, last_name(node.targets[0])
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == "min" and name):
        return False
    sums = (each for each in call.args if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Add))
    is_plain = len(call.args) == 2 and not call.keywords and not any(isinstance(e, ast.Starred) for e in call.args)
    return is_plain and any(name == last_name(each.left) for each in sums)


def multiplies_itself(nodes: Iterable[ast.AST]) -> bool:
    """As `factor = min(ceiling, factor * 2)` does."""
    statements = list(walk(nodes))
    pairs = (p for each in statements if isinstance(each, ast.Assign) for p in pairs_of(each.targets[0], each.value))
    return any(isinstance(each, ast.AugAssign) and _is_a_multiple(each.op, each.value) for each in statements) or any(
        isinstance(each, ast.BinOp) and last_name(each.left) == name and _is_a_multiple(each.op, each.right)
        for target, value in pairs
        if (name := last_name(target))
        for each in ast.walk(value)
    )


def _is_a_multiple(operator: ast.operator, factor: ast.expr) -> bool:
    is_a_decay = isinstance(factor, ast.Constant) and isinstance(factor.value, float) and factor.value < 1
    return isinstance(operator, ast.Mult | ast.LShift) and not is_a_decay


def _notes_a_best(statements: list[ast.stmt]) -> bool:
    assignments = (each for each in statements if isinstance(each, ast.Assign))
    return any("best" in name for each in assignments for name in names_in(each.targets[0]))


def zeroed_in(statements: Iterable[ast.AST]) -> set[str]:
    return {
        last_name(target)
        for each in statements
        if isinstance(each, ast.Assign)
        for target, value in pairs_of(each.targets[0], each.value)
        if isinstance(value, ast.Constant) and value.value == 0
    }


def pairs_of(target: ast.expr, value: ast.expr) -> Iterable[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return zip(target.elts, value.elts, strict=False)
    return [(target, value)]


def last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (each for node in nodes for each in ast.walk(node))
