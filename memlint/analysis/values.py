"""Abstract values. Each points at those it was computed from, so together they form the dataflow graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memlint.analysis.context import Condition, Context, Frame, Grad, Loop, Site
from memlint.analysis.ops import Op
from memlint.models.operations import EFFECTS_OF_RESULTS, Effect
from memlint.models.schema import NO_MODEL, Kind
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.classes import ClassValue
    from memlint.analysis.events import Call


class Link(Enum):
    """How a value relates to the autograd graphs of its inputs."""

    SAME = auto()
    """It holds or views them, whatever the grad mode."""
    COMPUTED = auto()
    """It extends them, unless grad is off."""
    PART = auto()
    """It is an element or field of something whose structure is unknown."""
    APPLIED = auto()
    """It comes from calling an object that may turn out to be a module."""
    OPAQUE = auto()
    """It comes from code that we cannot see."""
    CUT = auto()
    """It owes them its data at most."""


class Item(NamedTuple):
    """The key of `holder[index]` among a value's cells, where attributes have plain strings."""

    index_: Hashable


ANY_ITEM = Item(...)
_SHAPES = {each.value: each for each in (Op.LIST, Op.TUPLE, Op.SET, Op.DICT, Op.DEQUE, Op.ITERATOR)}
_MOST_IDENTITIES = 24
_MOST_NEARBY = 150


class Value:
    # Most values never set most of these, so they are class-level defaults and cost nothing to create.
    call: Call | None = None
    cells: dict[Hashable, Cell] | None = None
    rest: Choice | None = None
    """What was put into it under keys that are not literal, or in place."""
    owner: Value | None = None
    """What it is an attribute or an element of."""
    key: Hashable = None
    index: Value | None = None
    default: Value | None = None
    """Of a parameter whose callers are not in view."""
    alias: Value | None = None
    """If it is a module then it is this one: `.to()` returns a module itself, and a copy of a tensor."""
    homes: list[Cell] | None = None
    """The variables and attributes that hold it."""
    made_by = ""
    """The dotted name of the library call that returned it."""
    model = NO_MODEL
    """Of that call."""
    may_be_module = False
    """Something suggests a module, though it could be a loss or a transform."""
    is_moved = False
    """Its `.to()` or `.cuda()` is called, so it is a tensor or a module."""
    requires_grad = False
    is_frozen = False
    frozen_in: tuple[Context, ...] = ()
    """Where that was done, as far as is known."""
    lists_its_weights = False
    """Its `parameters()` are asked for, mostly to train them."""
    is_detached_in_place = False

    def __init__(
        self, kind: Kind, link: Link, op: Op | str, inputs: Sequence[Value], node: n.Node, context: Context
    ) -> None:
        """`op` is a string only for a tensor operation."""
        self.kind = kind
        self.link = link
        self.op = op
        self.inputs = inputs
        self.node = node
        self.context = context

    def freeze(self, context: Context) -> None:
        if self.frozen_in or not self.is_frozen:
            self.frozen_in = (*self.frozen_in, context)
        self.is_frozen = True

    def is_frozen_for(self, context: Context | None) -> bool:
        """What one arm of an `if` freezes is not frozen in another."""
        is_elsewhere = context is not None and bool(self.frozen_in) and all(map(context.excludes, self.frozen_in))
        return self.is_frozen and not is_elsewhere

    @property
    def effect(self) -> Effect | None:
        """Of the tensor operation that made it."""
        return EFFECTS_OF_RESULTS.get(self.op) if isinstance(self.op, str) else None

    @property
    def site(self) -> Site:
        return Site(self.node, self.context)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.kind.name} {self.op} `{self.site.text[:40]}`>"


class Constant(Value):
    def __init__(self, value: object, node: n.Node, context: Context, *, is_sure: bool = True) -> None:
        """A setting in an attribute or a global is not sure: it is there to be changed."""
        self.value = value
        self.is_sure = is_sure
        self.node = node
        self.context = context

    kind = Kind.PLAIN
    link = Link.CUT
    op = Op.CONSTANT
    inputs = ()


class Choice(Value):
    """One of several values."""

    inputs: list[Value]
    condition: Condition | None = None
    """Under which it is the first of two."""

    def __init__(self, options: list[Value], node: n.Node, context: Context, op: Op = Op.CHOICE) -> None:
        kinds = {each.kind for each in options}
        super().__init__(kinds.pop() if len(kinds) == 1 else Kind.UNKNOWN, Link.SAME, op, options, node, context)


class Comparison(Value):
    def __init__(self, kind: Kind, operator: str, operands: list[Value], node: n.Node, context: Context) -> None:
        super().__init__(kind, Link.CUT, Op.MASK, operands, node, context)
        self.operator = operator


class Carried(Value):
    """What a variable holds at the top of a loop: its initial value, or what the last pass left in it."""

    inputs: list[Value]
    back: Value | None = None

    def __init__(self, initial: Value, loop: Loop, cell: Cell, context: Context) -> None:
        super().__init__(Kind.UNKNOWN, Link.SAME, Op.CARRIED, [initial], initial.node, context)
        self.initial = initial
        self.loop = loop
        self.cell = cell
        self.parts: dict[Hashable, Carried] = {}


class Container(Value):
    """A list, tuple, set, deque, dict or iterator. Its inputs are all that was ever put into it."""

    inputs: list[Value]
    length: int | None = None
    """Known while it holds only its literal elements."""
    keys: Value | None = None
    capacity: Value | None = None
    last: Value | None = None
    table: Value | None = None
    """The dict that has it as a default entry, so that no assignment shows where it is kept."""
    make_default: Callable[[], Value] | None = None
    grad_at_yield: Grad | None = None
    yields: Sequence[Write] = ()

    def __init__(self, shape: str, node: n.Node, context: Context) -> None:
        super().__init__(Kind.CONTAINER, Link.SAME, _SHAPES[shape], [], node, context)
        self.shape = shape


class Reference(Value):
    """A library's module, class or function, or a builtin."""

    def __init__(self, name: str, node: n.Node, context: Context) -> None:
        super().__init__(Kind.CALLABLE, Link.CUT, Op.REFERENCE, (), node, context)
        self.name = name


class Namespace(Value):
    """A module or package of the project."""

    def __init__(self, place: Path, name: str, node: n.Node, context: Context) -> None:
        """`name` is the dotted one that it was imported by."""
        super().__init__(Kind.CALLABLE, Link.CUT, Op.NAMESPACE, (), node, context)
        self.place, self.name = place, name


class Closure(Value):
    def __init__(self, function: n.Function, frame: Frame, context: Context, receiver: Value | None = None) -> None:
        super().__init__(Kind.CALLABLE, Link.CUT, Op.FUNCTION, (), function, context)
        self.function = function
        self.frame = frame
        self.receiver = receiver


class Partial(Value):
    def __init__(self, made: Call) -> None:
        super().__init__(Kind.CALLABLE, Link.OPAQUE, Op.PARTIAL, made.values, made.node, made.context)
        self.made = made


class GradScope(Value):
    """What `torch.no_grad()` and its like return."""

    def __init__(self, mode: Grad, made_by: str, node: n.Node, context: Context) -> None:
        super().__init__(Kind.OBJECT, Link.CUT, Op.LIBRARY, (), node, context)
        self.mode, self.made_by = mode, made_by


class RecordType(Value):
    """What `collections.namedtuple` returns."""

    def __init__(self, fields: list[str], node: n.Node, context: Context) -> None:
        super().__init__(Kind.CALLABLE, Link.CUT, Op.CLASS, (), node, context)
        self.fields = fields


class Instance(Value):
    """An object of one of the project's classes."""

    construction: Callable[[], object] | None = None
    """Runs `__init__`, where that has been put off until an attribute is needed."""

    def __init__(self, of: ClassValue, kind: Kind, node: n.Node, context: Context) -> None:
        super().__init__(kind, Link.SAME, Op.INSTANCE, [], node, context)
        self.of = of
        self.set_up_by: dict[n.Function, dict[Hashable, Value]] = {}


class Write(NamedTuple):
    value: Value
    node: n.Node
    """The assignment's target."""
    context: Context
    time: int

    @property
    def site(self) -> Site:
        return Site(self.node, self.context)

    @property
    def moment(self) -> int:
        """Its time, but a model's constructor comes first: it is followed late, when an attribute is needed."""
        builders = (each.receiver for each in self.context.frames() if each.name == "__init__")
        return 0 if any(each is not None and each.kind is Kind.MODULE for each in builders) else self.time


@dataclass(eq=False, slots=True)
class Cell:
    """A variable, an attribute or an entry under a literal key."""

    key: Hashable
    holder: Value | Frame
    value: Value
    written_in: Context
    writes: list[Write] = field(default_factory=list)


def plain(value: Value) -> Value:
    """The object that a variable held before any loop changed it."""
    while type(value) is Carried:
        value = value.initial
    return value


def identity(value: Value) -> Value:
    """The value that carries what is known about a module."""
    if type(value) is Carried:
        value = _model_of_a_later_pass(value) or plain(value)
    while value.alias is not None:
        value = plain(value.alias)
    return value


def _model_of_a_later_pass(value: Value) -> Value | None:
    """A variable starts as None, and a pass leaves a model in it: the last task's, say."""
    if literal(plain(value)) is None:
        while type(value) is Carried:
            if value.back is not None and value.back.kind is Kind.MODULE:
                return value.back
            value = value.initial
    return None


def options(value: Value, limit: int = 12) -> list[Value]:
    """The objects that a value may be, leaving out None and other constants where there is something else."""
    value = plain(value)
    if type(value) is not Choice:
        return [value]
    found: list[Value] = []
    pending, seen = [value], set[Value]([value])
    while pending and len(seen) < 4 * limit:
        for option in map(plain, pending.pop().inputs[:limit]):
            if option not in seen:
                seen.add(option)
                if isinstance(option, Choice):
                    pending.append(option)
                elif not isinstance(option, Constant):
                    found.append(option)
    return found[:limit] or [value]


def identities(value: Value) -> list[Value]:
    """Its own identity, and that of each object that it may be."""
    found = [first := identity(value)]
    if type(first) is not Choice:
        return [] if type(first) is Constant else found
    for each in found:
        if isinstance(each, Choice) and len(found) < _MOST_IDENTITIES:
            found += [option for option in dict.fromkeys(map(identity, options(each))) if option not in found]
    return [each for each in found if not isinstance(each, Constant)]


def owners(value: Value) -> Iterator[Value]:
    """The value's identity, then what it is an attribute or an element of, and so on."""
    current: Value | None = value
    for _ in range(8):  # objects can own each other
        if current is None:
            return
        current = identity(current)
        yield current
        current = current.owner


def birth(value: Value) -> Context:
    """Where the object came to be. A part is as old as its whole, whenever it was first read."""
    value = plain(value)
    for _ in range(8):
        if value.owner is None or value.op not in (Op.PART, Op.INDEX):
            break
        value = plain(value.owner)
    return value.context


def given_name(value: Value) -> Hashable:
    """The attribute, key or parameter that it comes from."""
    if value.op is Op.PARAMETER and isinstance(value.node, n.Parameter):
        return value.node.name
    return key_name(value)


def literal(value: Value | None) -> object:
    """What a constant stands for, sure or not; `...` for any other value."""
    return value.value if isinstance(value, Constant) else ...


def upstream(start: Sequence[Value], follow: Callable[[Value], Sequence[Value]]) -> Iterator[Value]:
    """The given values and all that `follow` leads to, each once, nearest first."""
    seen = set(start)
    pending = list(dict.fromkeys(start))
    for value in pending:
        yield value
        for each in follow(value):
            if each not in seen:
                seen.add(each)
                pending.append(each)


def nearby(start: Sequence[Value], follow: Callable[[Value], Sequence[Value]]) -> Iterator[Value]:
    """The first stretch of `upstream`, for questions that are asked of every statement."""
    return islice(upstream(start, follow), _MOST_NEARBY)


def key_name(value: Value) -> Hashable:
    """The attribute's name, or the item's literal key."""
    return value.key.index_ if isinstance(value.key, Item) else value.key


def all_inputs(value: Value) -> Sequence[Value]:
    """With what was put into it later."""
    return [*value.inputs, value.rest] if value.rest else value.inputs
