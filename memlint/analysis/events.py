"""What the interpreter saw happen. Facts are derived from these once the run is over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

from memlint.analysis.context import Context, Frame, Loop, Root, Site
from memlint.analysis.values import Carried, Value, options
from memlint.models.schema import NO_MODEL, CallModel
from memlint.source import nodes as n


@dataclass(eq=False, slots=True)
class Event:
    node: n.Node
    context: Context
    time: int

    @property
    def site(self) -> Site:
        return Site(self.node, self.context)


@dataclass(eq=False, slots=True)
class Call(Event):
    arguments: list[Value]
    keywords: dict[str, Value]
    spread: list[Value]
    """`*` and `**` arguments whose elements are unknown."""
    name: str = ""
    """The dotted name of a library function."""
    method: str = ""
    receiver: Value | None = None
    """The object whose method is called, or the object that is itself called."""
    result: Value | None = None
    eval_call: Site | None = None
    """Where the called module was put in eval mode, if it is in it."""
    is_frozen: bool = False
    """The called module was, at that time. An evaluation may thaw it again when it is done."""
    followed: n.Function | None = None
    skipped: n.Function | None = None
    """A function of the project that was not followed."""
    limit: str | None = None
    """The limit on work that was the reason."""
    model: CallModel = NO_MODEL
    is_awaited: bool = False

    @property
    def values(self) -> list[Value]:
        return [*self.arguments, *self.keywords.values(), *self.spread]

    @property
    def dimension(self) -> Value | None:
        """The one that a reduction names."""
        return self.argument(1 if self.name else 0, "dim", "axis")

    def argument(self, position: int | None, *keywords: str) -> Value | None:
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[each] for each in keywords if each in self.keywords), None)

    def with_arguments(self, arguments: list[Value], keywords: dict[str, Value] | None = None) -> Call:
        return Call(self.node, self.context, self.time, arguments, keywords or {}, [])


@dataclass(eq=False, slots=True)
class Backward(Event):
    objectives: list[Value]
    call: Call | None
    """None where a framework differentiates what a hook returns."""
    retains_graph: bool = False
    fills_grad: bool = True
    """False for `autograd.grad`, which returns the gradients instead."""


class Insertion(Enum):
    APPEND = auto()
    UNDER_KEY = auto()
    IN_PLACE = auto()
    SUM = auto()


@dataclass(eq=False, slots=True)
class Insert(Event):
    """A value goes into a container or a tensor, beside what is there."""

    how: Insertion
    holder: Value
    holder_node: n.Node
    value: Value
    key: Value | None = None


@dataclass(eq=False, slots=True)
class Touch(Event):
    """Something was done to a value that only matters as evidence about it."""

    value: Value


_Event = TypeVar("_Event", bound=Event | Value)


@dataclass
class Trace:
    roots: list[Root] = field(default_factory=list)
    frames: dict[n.Function, list[Frame]] = field(default_factory=dict)
    values: list[Value] = field(default_factory=list)
    """Those that may carry a graph, in order of creation."""
    cut_values: list[Value] = field(default_factory=list)
    """The other results of operations."""
    carried: list[Carried] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    calls: defaultdict[str, list[Call]] = field(default_factory=lambda: defaultdict(list))
    """Calls of libraries and of methods that were not followed, by their last name."""
    followed: list[Call] = field(default_factory=list)
    constructions: list[Call] = field(default_factory=list)
    """Calls of the project's classes."""
    applications: list[Call] = field(default_factory=list)
    """Calls of objects that are or may be modules."""
    backwards: list[Backward] = field(default_factory=list)
    inserts: list[Insert] = field(default_factory=list)
    attribute_writes: list[Insert] = field(default_factory=list)
    removals: list[Touch] = field(default_factory=list)
    """Containers that were emptied or shortened, and variables that were deleted."""
    escapes: list[Touch] = field(default_factory=list)
    """Values handed to code that we cannot see, and that may well differentiate them."""
    handed_on: list[Touch] = field(default_factory=list)
    """The same, where nothing suggests that."""
    returns: list[Touch] = field(default_factory=list)
    """What roots return, to callers that we cannot see."""
    grad_requests: list[Touch] = field(default_factory=list)
    grad_reads: list[Touch] = field(default_factory=list)
    detached: list[Value] = field(default_factory=list)
    made_arrays: list[Value] = field(default_factory=list)
    """Given to NumPy as they are."""
    indexed: list[Value] = field(default_factory=list)
    """Results of indexing with something other than a literal."""
    reached: dict[n.Function, list[Root]] = field(default_factory=dict)

    observed: list[Touch] = field(default_factory=list)
    """The values of the expressions that are to be explained."""
    _groups: dict[tuple[int, int], dict[Any, list[Any]]] = field(default_factory=dict)

    @property
    def removed(self) -> dict[Value, list[Touch]]:
        """The removals, by each object that they may concern."""
        if (key := (id(self), len(self.removals))) not in self._groups:
            self._groups[key] = {}
            for removal in self.removals:
                for each in options(removal.value):
                    self._groups[key].setdefault(each, []).append(removal)
        return self._groups[key]

    def named(self, *names: str) -> Sequence[Call]:
        if len(names) == 1:
            return self.calls.get(names[0], ())
        return [call for name in names for call in self.calls.get(name, ())]

    def inside(self, scope: Loop | Root, events: Sequence[_Event]) -> Sequence[_Event]:
        """Those that happened in a loop, or under a root. `events` must be one of the lists that a trace keeps."""
        if (key := (id(events), len(events))) not in self._groups:
            groups = self._groups[key] = {None: [events]}  # the reference keeps its id from being used again
            for event in events:
                for around in (event.context.root, *event.context.loops()):
                    groups.setdefault(around, []).append(event)
        return self._groups[key].get(scope, ())

    def named_inside(self, scope: Loop | Root, *names: str) -> list[Call]:
        return [call for name in names for call in self.inside(scope, self.named(name))]
