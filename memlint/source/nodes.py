"""The syntax tree that the analysis reads: LibCST's tree without trivia, and with offsets.

It is a small fraction of the size of LibCST's, so whole projects can stay in memory as context.
`start` and `end` index the document's text; an expression's span includes its own parentheses.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Node:
    start: int
    end: int

    def contains(self, other: Node) -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Expression(Node):
    pass


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Name(Expression):
    name: str


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Literal(Expression):
    value: object


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Template(Expression):
    """An f-string, or adjacent strings of which one is."""

    parts: list[Expression]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Attribute(Expression):
    base: Expression
    name: str


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Subscript(Expression):
    base: Expression
    index: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Slice(Expression):
    lower: Expression | None
    upper: Expression | None
    step: Expression | None


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Argument(Node):
    value: Expression
    keyword: str | None
    star: str


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Call(Expression):
    callee: Expression
    arguments: list[Argument]

    def argument(self, keyword: str, position: int | None = None) -> Argument | None:
        for index, argument in enumerate(self.arguments):
            if argument.keyword == keyword or (index == position and not argument.keyword and not argument.star):
                return argument
        return None


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Binary(Expression):
    left: Expression
    operator: str
    right: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Logical(Expression):
    left: Expression
    operator: str
    right: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Comparison(Expression):
    operands: list[Expression]
    operator: str
    """The first one, where comparisons are chained."""


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Conditional(Expression):
    test: Expression
    body: Expression
    orelse: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Display(Expression):
    """A tuple, list or set written out."""

    shape: str
    elements: list[Expression]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class DictDisplay(Expression):
    entries: list[tuple[Expression | None, Expression]]
    """The key is None for `**other`."""


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Starred(Expression):
    value: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Clause(Node):
    target: Expression
    iterable: Expression
    conditions: list[Expression]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Comprehension(Expression):
    shape: str
    key: Expression | None
    element: Expression
    clauses: list[Clause]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Walrus(Expression):
    target: Expression
    value: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Yield(Expression):
    value: Expression | None
    delegates: bool


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Lambda(Expression):
    function: Function


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Statement(Node):
    def blocks(self) -> list[list[Statement]]:
        return []


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Evaluate(Statement):
    """A statement that only evaluates expressions: a bare one, or an `assert`."""

    values: list[Expression]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Assign(Statement):
    targets: list[Expression]
    value: Expression | None
    annotation: Expression | None = None


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class AugmentedAssign(Statement):
    target: Expression
    operator: str
    value: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Delete(Statement):
    target: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Jump(Statement):
    """`return`, `raise`, `break` or `continue`."""

    keyword: str
    value: Expression | None = None


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Alias(Node):
    binds: str
    target: str
    """The dotted name that `binds` stands for, with a leading dot for each relative level."""


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Import(Statement):
    aliases: list[Alias]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Compound(Statement):
    header_end: int
    body: list[Statement]

    def blocks(self) -> list[list[Statement]]:
        return [self.body]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class If(Compound):
    test: Expression
    orelse: list[Statement]

    def blocks(self) -> list[list[Statement]]:
        return [self.body, self.orelse]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Repeat(Compound):
    """A `for` loop over `subject`, or, without a target, a `while` loop that tests it."""

    target: Expression | None
    subject: Expression
    orelse: list[Statement]
    rebinds: frozenset[str]

    def blocks(self) -> list[list[Statement]]:
        return [self.body, self.orelse]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class With(Compound):
    items: list[tuple[Expression, Expression | None]]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Arm(Compound):
    """An `except` clause with its exception type, or a `case` with its guard."""

    test: Expression | None


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Try(Compound):
    handlers: list[Arm]
    orelse: list[Statement]
    final: list[Statement]

    def blocks(self) -> list[list[Statement]]:
        return [self.body, list(self.handlers), self.orelse, self.final]


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Match(Compound):
    """Its body is its arms."""

    subject: Expression


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Scope:
    """What one module, class or function body binds and mentions, leaving nested ones out."""

    parent: Scope | None
    definition: Function | Class | None = None
    children: list[Scope] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    captured: set[str] = field(default_factory=set)
    """Bound by a pattern or an `except` clause, whose targets the tree leaves out."""
    declared: dict[str, str] = field(default_factory=dict)
    """Maps a name to `global` or `nonlocal`."""
    imports: dict[str, str] = field(default_factory=dict)
    star_imports: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    assigned_attributes: set[str] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    assigns_into_attribute: bool = False
    """It has a target such as `self.bank[ids]`."""
    statements: int = 0
    has_loop: bool = False
    suspends: bool = False
    """It has `yield` or `await`."""
    yields: bool = False

    def mentions(self, word: str) -> bool:
        return word in self.attributes or word in self.names

    def walk(self) -> Iterator[Scope]:
        pending = [self]
        while pending:
            yield (scope := pending.pop())
            pending += reversed(scope.children)


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Parameter(Node):
    name: str
    star: str
    default: Expression | None
    annotation: Expression | None
    keyword_only: bool


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Function(Compound):
    name: Name
    decorators: list[Expression]
    parameters: list[Parameter]
    scope: Scope

    @property
    def owner(self) -> Class | None:
        definition = self.scope.parent.definition if self.scope.parent else None
        return definition if isinstance(definition, Class) else None


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Class(Compound):
    name: Name
    decorators: list[Expression]
    bases: list[Expression]
    scope: Scope


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Tree:
    body: list[Statement]
    scope: Scope
    is_deep: bool = False
    """Recursion in C would overflow an ordinary stack on it."""

    def statements_around(self, offset: int) -> list[Statement]:
        """The statements that span `offset`, outermost first."""
        found: list[Statement] = []
        blocks = [self.body]
        while True:
            nearest = [block[bisect_right(block, offset, key=attrgetter("start")) - 1] for block in blocks if block]
            if (inner := next((each for each in nearest if each.start <= offset < each.end), None)) is None:
                return found
            found.append(inner)
            blocks = inner.blocks()


def dotted_name(node: Expression) -> str | None:
    """`a.b.c` as text; None for any other expression."""
    if isinstance(node, Name):
        return node.name
    if isinstance(node, Attribute) and (base := dotted_name(node.base)):
        return f"{base}.{node.name}"
    return None


def last_name(node: Expression) -> str:
    """The `c` of `c`, `a.b.c` or `a.b.c()`."""
    if isinstance(node, Call):
        node = node.callee
    return node.name if isinstance(node, Name | Attribute) else ""


def descendants(node: Node) -> Iterator[Node]:
    """The node and all below it. Generic and slow: for the few places that a finding or a fix looks at."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(children(current)))


def children(node: Node) -> list[Node]:
    fields: list[object] = [getattr(node, name) for name in node.__dataclass_fields__]
    for each in fields:
        if isinstance(each, list | tuple):
            fields.extend(each)
    return [each for each in fields if isinstance(each, Node)]
