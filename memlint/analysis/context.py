"""Where something happens: the call stack, the loops and branches around it, and the grad mode."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from memlint.analysis.module import Module
from memlint.models.schema import Hook
from memlint.source import nodes as n

if TYPE_CHECKING:
    from memlint.analysis.events import Call
    from memlint.analysis.values import Carried, Cell, Container, Value


class Grad(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python

    ON = auto()
    OFF = auto()
    UNKNOWN = auto()


@dataclass(eq=False)
class Root:
    """A module body or a function that is run without a caller."""

    module: Module
    function: n.Function | None
    frame: Frame | None = None
    hook: Hook | None = None
    is_forward: bool = False
    counts: bool = True
    """False where it only ran to set something up, or has been run again through its callers."""
    is_set_up: bool = False
    """It runs only to learn what it assigns to `self`."""
    callers_unknown: bool = False
    """It may be called in ways that cannot be followed, so its grad mode is a guess."""
    has_unseen_base: bool = False
    """A base class out of view, or a lookup by name, may call it, and may turn grad off first."""
    is_guess: bool = False
    """It calls a method on an unknown object, which was taken for the checked file's method of that name."""


@dataclass(eq=False, slots=True)
class Frame:
    module: Module
    scope: n.Scope
    enclosing: Frame | None = None
    """Where free variables are looked up."""
    caller: Context | None = None
    call: Call | None = None
    start: Context | None = None
    """The context of its first statement."""
    depth: int = 0
    receiver: Value | None = None
    cells: dict[str, Cell] = field(default_factory=dict)
    arguments: list[Value] = field(default_factory=list)
    returns: list[Value] = field(default_factory=list)
    result: Value | None = None
    yielded: Container | None = None

    @property
    def function(self) -> n.Function | None:
        definition = self.scope.definition
        return definition if isinstance(definition, n.Function) else None

    @property
    def name(self) -> str:
        return self.scope.definition.name.name if self.scope.definition else ""


class Repetition(Enum):
    WRITTEN = auto()
    """A loop or comprehension in the code, or a library's loop around a function that it is given."""
    UNROLLED = auto()
    """A loop over a few literals, followed once for each."""
    CALLBACK = auto()
    """The closure of an optimizer's step."""
    HOOK = auto()
    """A module's hook, which runs at every forward."""
    ROOT = auto()
    """A function whose callers are not in view: it may be called again and again."""
    WORLD = auto()
    """All such functions, in any order."""


@dataclass(eq=False)
class Loop:
    repetition: Repetition
    node: n.Node
    context: Context
    """The one that the loop itself stands in."""
    rebinds: frozenset[str] = frozenset()
    iterable: Value | None = None
    element: Value | None = None
    carried: dict[Cell, Carried] = field(default_factory=dict)
    exits: list[dict[Cell, Value]] = field(default_factory=list)
    """What had been assigned at each `break` and `continue`."""
    generators: list[Loop] = field(default_factory=list)
    """The loops of those that it draws from."""
    exits_early: bool = False
    """It has a `break`."""
    breaks_when: list[Condition] = field(default_factory=list)
    """The tests of the `if` statements that stand directly in its body, and break."""

    def encloses(self, context: Context) -> bool:
        loop = context.loop
        while loop is not None and loop is not self:
            loop = loop.context.loop
        return loop is self


class Condition(NamedTuple):
    test: Value
    holds: bool


class Branch(NamedTuple):
    node: n.Node
    arm: int
    outer: Branch | None
    is_handler: bool = False
    condition: Condition | None = None

    @property
    def tests(self) -> list[n.Node]:
        """Of an `if`: its test, and the expression that a variable there got its value from."""
        return [self.node.test, self.condition.test.node] if isinstance(self.node, n.If) and self.condition else []


class Context(NamedTuple):
    root: Root
    frame: Frame
    grad: Grad
    loop: Loop | None = None
    branch: Branch | None = None
    forward: Call | None = None
    """The outermost call of a module that is under way."""

    def loops(self) -> Iterator[Loop]:
        """Innermost first."""
        loop = self.loop
        while loop is not None:
            yield loop
            loop = loop.context.loop

    def branches(self) -> Iterator[Branch]:
        branch = self.branch
        while branch is not None:
            yield branch
            branch = branch.outer

    def frames(self) -> Iterator[Frame]:
        frame: Frame | None = self.frame
        while frame is not None:
            yield frame
            frame = frame.caller.frame if frame.caller else None

    def is_under(self, frame: Frame) -> bool:
        return any(each is frame for each in self.frames())

    def is_always_run_by(self, loop: Loop) -> bool:
        """No condition stands between the top of the loop's body and here."""
        return self.branch is loop.context.branch

    def excludes(self, other: Context) -> bool:
        """The two lie in different arms of one `if`."""
        ours = {(id(each.node), id(each.outer)): each.arm for each in self.branches()}
        return any(ours.get((id(each.node), id(each.outer)), each.arm) != each.arm for each in other.branches())


class Site(NamedTuple):
    """A place in the code, on one call path."""

    node: n.Node
    context: Context

    @property
    def module(self) -> Module:
        return self.context.frame.module

    @property
    def text(self) -> str:
        return self.module.text(self.node)

    def within(self, frame: Frame) -> Site:
        """The call in that frame which leads here."""
        return next(
            each for each in self.call_path() if each.context.frame is frame or each.context.frame.caller is None
        )

    def call_path(self) -> Iterator[Site]:
        """This site, then the call that led to it, and so on up to the root."""
        site = self
        yield site
        while (frame := site.context.frame).caller is not None and frame.call is not None:
            site = Site(frame.call.node, frame.caller)
            yield site
