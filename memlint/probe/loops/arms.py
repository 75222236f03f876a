"""What each arm of a branch does, and what its test hangs on, as far as the syntax shows."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .reading import (
    KNOWN,
    STORES,
    Names,
    assigns,
    called_in,
    calls_something,
    is_exit,
    last_name,
    names_in,
    only_reports,
    pairs_of,
    walk,
)

_LET_GO = frozenset({"zero_grad", "empty_cache", "collect", "clear", "synchronize"})
_TAKE = frozenset({"pop", "popleft", "popitem", "heappop", "heappushpop", "heapreplace", "remove"})
_KEEP = re.compile(rf"{STORES}|append(left)?|extend|add|insert|put(_nowait)?|setdefault|heappush|register_\w*hook")
_GIVE_NO_TENSOR = frozenset({"item", "tolist", "str", "repr", "len", "int", "float", "bool", "format", "format_exc"})
_BEYOND_THE_GUARD = re.compile(
    r"system|[pP]open|subprocess|spawn\w*|exec[lv]\w*|kill\w*|terminate|execute\w*|commit|connect|send\w*|publish|"
    r"sleep|wait|input|breakpoint|set_trace"
)
_SHAPES = frozenset(
    {"isinstance", "hasattr", "getattr", "type", "len", "dim", "ndim", "shape", "size", "numel", "dtype", "device"}
)
_DRAWS = frozenset({"random", "rand"})
ANY_DRAWS = _DRAWS | {"randint", "randrange", "uniform", "choice", "sample"}
_ACCIDENTS = re.compile(r"is(nan|inf|finite|_?file|_?dir|_set)|exists|r?glob|listdir|getsize|getmtime|poll|get_scale")
_VALUES = re.compile(
    r"item|\.(any|all|sum|mean|norm|std)\(\)|allclose|isclose|rand\w*|uniform|choices?|bernoulli|binomial|poisson|"
    r"get_last_lr|param_groups|num_bad_epochs|callback_metrics|memory_(allocated|reserved)|"
    r"\.(year|month|day|hour|minute|(iso)?weekday|isocalendar|dayofweek|strftime)"
)


@dataclass(frozen=True)
class Arm:
    """The statements that one outcome of a test leads to, or those of an `except`."""

    statements: tuple[ast.AST, ...] = ()
    plainly_acts: bool = False
    called: frozenset[str] = frozenset()
    leaves: bool = False
    """It ends its loop."""
    gives_up: bool = False
    """It raises or exits."""
    is_record: bool = False
    """It moves the bar that it was tested against, as in `best = accuracy`."""

    @property
    def acts(self) -> bool:
        """It does more than report, let go of something, or note a record."""
        return self.plainly_acts or KNOWN.do_more(self.called)

    def handed_on(self, known: Names) -> frozenset[str]:
        """The variables that it puts into a collection, or gives to a function that does."""
        found: set[str] = set()
        for node in walk(self.statements):
            if isinstance(node, ast.Call):
                if any(map(_KEEP.fullmatch, known.reached_from(frozenset({last_name(node.func)})))):
                    found.update(*map(_carried_by, [*node.args, *node.keywords]))
            elif isinstance(node, ast.AugAssign) or (
                isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript)
            ):
                found.update(_carried_by(node.value))
        return frozenset(found)

    def takes_away(self, known: Names) -> bool:
        cuts = any(isinstance(each, ast.Delete | ast.Slice) for each in walk(self.statements))
        return cuts or not _TAKE.isdisjoint(self._reached(known))

    @property
    def empties(self) -> bool:
        displays = (each.value for each in walk(self.statements) if isinstance(each, ast.Assign))
        is_replaced = any(isinstance(each, ast.List) and not each.elts for each in walk(displays))
        return is_replaced or "clear" in self.called or self.takes_away(KNOWN)

    @property
    def acts_on_later_steps(self) -> bool:
        """It may raise a size or a level, itself or through a method."""
        return not self.is_record and (assigns(self.statements) or calls_something(self.statements))

    @property
    def only_takes_away(self) -> bool:
        calls = [last_name(each.func) for each in walk(self.statements) if isinstance(each, ast.Call)]
        deletes = any(isinstance(each, ast.Delete) for each in self.statements)
        return (deletes or bool(calls)) and _TAKE.issuperset(calls)

    def is_safe_to_force(self, known: Names) -> bool:
        """False where it may wait, or act on what the write guard does not cover."""
        return not (self.gives_up or any(map(_BEYOND_THE_GUARD.fullmatch, self._reached(known))))

    def _reached(self, known: Names) -> frozenset[str]:
        return known.reached_from(frozenset().union(*map(names_in, self.statements)))


def arm_of(nodes: list[ast.stmt] | list[ast.expr], tested: frozenset[str], known: Names, *, is_in_loop: bool) -> Arm:
    assignments = [each for each in walk(nodes) if isinstance(each, ast.Assign | ast.AugAssign)]
    plain = [each for each in assignments if isinstance(each, ast.Assign)]
    pairs = (pair for each in plain for pair in pairs_of(each.targets[0], each.value))
    moves = ((_variables_in(target), _variables_in(value)) for target, value in pairs)
    is_record = any(target & tested and value & tested and not target & value for target, value in moves)
    calls = (each for each in walk(nodes) if isinstance(each, ast.Call) and not only_reports(each))
    gives_up = any(_gives_up(each) for each in nodes)
    stops = any(isinstance(each.value, ast.Constant) and last_name(each.targets[0]) in known.stoppers for each in plain)
    ways_out = ast.Break | ast.Return if is_in_loop else ast.Break
    return Arm(
        tuple(nodes),
        called=called_in(nodes),
        plainly_acts=any(last_name(each.func) not in _LET_GO for each in calls)
        or any(not is_record or isinstance(each.targets[0], ast.Subscript) for each in plain)
        or len(assignments) > len(plain)
        or any(isinstance(each, ast.expr) or _may_return_a_size(each) for each in nodes),
        leaves=stops or any(isinstance(each, ways_out) for each in nodes),
        gives_up=gives_up,
        is_record=is_record,
    )


def _may_return_a_size(node: ast.AST) -> bool:
    value = node.value if isinstance(node, ast.Return) else None
    if isinstance(value, ast.Constant):
        return type(value.value) is int
    return isinstance(value, ast.Name | ast.Attribute | ast.Subscript | ast.BinOp | ast.Tuple)


def _variables_in(node: ast.AST) -> set[str]:
    """Of `self.best`, only `best`."""
    if isinstance(node, ast.Name | ast.Attribute):
        return {last_name(node)}
    return set().union(*map(_variables_in, ast.iter_child_nodes(node)))


def what_follows(tree: ast.AST) -> dict[ast.AST, list[ast.stmt]]:
    """For each `if` whose body skips the rest of its block: that rest."""
    blocks = (getattr(node, name, None) for node in ast.walk(tree) for name in ("body", "orelse"))
    return {
        each: block[position + 1 :]
        for block in blocks
        if isinstance(block, list)
        for position, each in enumerate(block)
        if isinstance(each, ast.If) and isinstance(each.body[-1], ast.Continue | ast.Return | ast.Break | ast.Raise)
    }


@dataclass(frozen=True)
class Origins:
    """The functions and attributes that a tested value comes from."""

    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, test: ast.expr, assigned: dict[str, list[ast.expr]]) -> Origins:
        """`assigned` has what each variable is given anew in every step."""
        pending, found = [test], set[str]()
        for expression in pending:
            for name in set(_read_by(expression)) - found:
                found.add(name)
                pending += assigned.get(name, ())
        return cls(frozenset(found))

    def vary(self, known: Names) -> bool:
        """From step to step, in a way that no counter tells."""
        return self.are_accidents(known) or any(map(_VALUES.fullmatch, known.reached_from(self.names)))

    def are_accidents(self, known: Names) -> bool:
        """Such as a NaN or a file's existence, which the real run may never meet."""
        return any(map(_ACCIDENTS.fullmatch, known.reached_from(self.names)))

    @property
    def are_drawn(self) -> bool:
        return not self.names.isdisjoint(ANY_DRAWS)

    @property
    def are_a_uniform_draw(self) -> bool:
        return not _DRAWS.isdisjoint(self.names)


def assignments_in(scope: ast.AST) -> dict[str, list[ast.expr]]:
    found: dict[str, list[ast.expr]] = {}
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value is not None:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            for each in target.elts if isinstance(target, ast.Tuple) else [target]:
                found.setdefault(last_name(each), []).append(node.value)
    found.pop("", None)
    return found


def _read_by(node: ast.AST) -> Iterator[str]:
    """A shape or a type is the same whatever the values are."""
    name = last_name(node.func if isinstance(node, ast.Call) else node)
    if name in _SHAPES or (isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)):
        return
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        yield f".{name}()"  # `self.norm` alone is an option
    yield from (name, f".{name}") if isinstance(node, ast.Attribute) else filter(None, [name])
    for each in ast.iter_child_nodes(node):
        yield from _read_by(each)


def _carried_by(node: ast.AST) -> set[str]:
    """The variables whose tensors the value of this expression may hold."""
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Attribute) and node.attr in (*_SHAPES, "__name__")):
        return set()
    if isinstance(node, ast.Call) and (last_name(node.func) in _GIVE_NO_TENSOR or "time" in names_in(node.func)):
        return set()
    return {node.id} if isinstance(node, ast.Name) else set().union(*map(_carried_by, ast.iter_child_nodes(node)))


def _gives_up(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) or (isinstance(node, ast.Expr) and is_exit([node]))
