"""The interpreter's state: the current context, the cells, and the journal that lets a branch be undone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum, auto
from pathlib import Path

from memlint.analysis.classes import ClassValue
from memlint.analysis.context import Context, Frame, Grad, Loop, Repetition, Root, Site
from memlint.analysis.events import Touch, Trace
from memlint.analysis.module import Module, Place
from memlint.analysis.ops import Op
from memlint.analysis.project import Project
from memlint.analysis.values import (
    Carried,
    Cell,
    Choice,
    Constant,
    Container,
    Instance,
    Item,
    Link,
    Value,
    Write,
    birth,
)
from memlint.models.schema import Kind
from memlint.source import nodes as n

Journal = dict[Cell, tuple[Value, Context]]


class Flow(IntEnum):
    """How a block ends. Of several arms, the lowest counts."""

    NEXT = auto()
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()
    RAISE = auto()


class Machine:
    def __init__(self, project: Project, watched: frozenset[n.Node] = frozenset()) -> None:
        """The values of the `watched` expressions are noted in the trace."""
        self.project, self.library, self.watched = project, project.library, watched
        self.trace = Trace()
        self.time = 0
        self.fuel = 0
        """Statements that may still be followed under the current root."""
        self.allowance = 0
        """The fuel at which the current call into another file is cut short."""
        self.spent_in_other_files = {False: 0, True: 0}
        self.journal: Journal | None = None
        self.module_frames: dict[Path, Frame] = {}
        self.rebound_attributes: set[str] = set()
        self.wanted: dict[str, list[n.Function]] = {}
        """Functions whose callers are being run, by name. An unresolved call of that name is taken to be theirs."""
        self.homes_of_wanted: dict[n.Function, Module] = {}
        self.typical_instances: dict[ClassValue, Instance] = {}
        self.latest_definitions: dict[n.Node, Value] = {}
        self.times_followed: Counter[n.Function] = Counter()
        self.followed_from: set[tuple[n.Function, n.Scope, Root | None]] = set()
        self.left_behind: dict[Cell, list[Value]] = {}
        self.called_back_in_any_mode: set[n.Function] = set()
        """Handed to a library's evaluator, or to an object of the project that switches grad."""
        self.searched_tables: set[Container] = set()
        self.holds_only_frozen: dict[Value, bool] = {}
        """By container of modules, once it has been given one."""
        self.library_states: dict[str, Container] = {}
        self.unrolling = 0
        start = self.module_frame(project.home).start
        assert start is not None
        self.context = start
        self.unbound = Constant(None, n.Node(0, 0), start, is_sure=False)
        self.world = Loop(Repetition.WORLD, self.unbound.node, start)
        self.set_up_root = Root(project.home, None, counts=False)

    def module_frame(self, module: Module) -> Frame:
        if module.path not in self.module_frames:
            frame = self.module_frames[module.path] = Frame(module, module.tree.scope)
            frame.start = Context(Root(module, None, counts=module is self.project.home), frame, Grad.ON)
            self.rebound_attributes |= module.rebound_attributes
        return self.module_frames[module.path]

    def refuel(self, statements: int, more_in_other_files: int = 0) -> None:
        self.fuel = statements
        self.spent_in_other_files = dict.fromkeys((False, True), -more_in_other_files)

    def is_in_written_loop(self) -> bool:
        """Or in a step that a framework repeats."""
        hook = self.context.root.hook
        loops = self.context.loops()
        own = (each for each in loops if each.context.frame.module in (self.project.home, self.context.root.module))
        return (hook is not None and hook.is_step) or any(each.repetition is Repetition.WRITTEN for each in own)

    def reach_limit(self, consequence: str, node: n.Node) -> None:
        if self.context.root.counts:
            own = [each for each in Site(node, self.context).call_path() if each.module is self.project.home]
            self.project.reach_limit(consequence, Place(own[0].node, own[0].module) if own else None)

    def tick(self) -> int:
        self.time += 1
        return self.time

    def make(self, kind: Kind, link: Link, op: Op | str, inputs: Sequence[Value], node: n.Node) -> Value:
        value = Value(kind, link, op, inputs, node, self.context)
        (self.trace.cut_values if link is Link.CUT else self.trace.values).append(value)
        return value

    def unknown(self, node: n.Node, op: Op = Op.UNKNOWN) -> Value:
        return Value(Kind.UNKNOWN, Link.CUT, op, (), node, self.context)

    def plain_value(self, node: n.Node, op: Op | str, inputs: Sequence[Value] = ()) -> Value:
        return Value(Kind.PLAIN, Link.CUT, op, inputs, node, self.context)

    def constant(self, value: object, node: n.Node) -> Constant:
        return Constant(value, node, self.context)

    def container(self, shape: str, node: n.Node) -> Container:
        container = Container(shape, node, self.context)
        self.trace.values.append(container)
        return container

    def join(self, values: Sequence[Value], node: n.Node, op: Op = Op.CHOICE) -> Value:
        distinct = [each for each in dict.fromkeys(values) if each is not self.unbound]
        if len(distinct) < 2:
            return distinct[0] if distinct else self.unknown(node)
        choice = Choice(distinct, node, self.context, op)
        self.trace.values.append(choice)
        return choice

    def rest_of(self, holder: Value) -> Choice:
        if holder.rest is None:
            holder.rest = Choice([], holder.node, holder.context, Op.REST)
            self.trace.values.append(holder.rest)
            if holder.link is Link.CUT:
                self.trace.values.append(holder)
        return holder.rest

    def touch(self, events: list[Touch], value: Value, node: n.Node) -> None:
        events.append(Touch(node, self.context, self.tick(), value))

    def variable(self, frame: Frame, name: str) -> Cell:
        cell = frame.cells.get(name)
        if cell is None:
            cell = frame.cells[name] = Cell(name, frame, self.unbound, frame.start or self.context)
        return cell

    def slot(self, holder: Value, key: Hashable) -> Cell:
        if holder.cells is None:
            holder.cells = {}
        cell = holder.cells.get(key)
        if cell is None:
            cell = holder.cells[key] = Cell(key, holder, self.unbound, birth(holder))
        return cell

    def read(self, cell: Cell) -> Value:
        value, loop = cell.value, self.context.loop
        if loop is None or cell.written_in.loop is loop or value.kind is Kind.CALLABLE:
            return value
        holder, key = cell.holder, cell.key
        if isinstance(holder, Frame):
            changes_anywhere = key in holder.module.shared_variables
        elif isinstance(key, Item):
            changes_anywhere = holder.op is not Op.TUPLE and value.kind not in (
                Kind.CONTAINER,
                Kind.OBJECT,
                Kind.MODULE,
            )
        else:
            changes_anywhere = key in self.rebound_attributes and key != "training"
        crossed = []
        while loop is not None and not loop.encloses(cell.written_in):
            changes_here = changes_anywhere or (holder is loop.context.frame and key in loop.rebinds)
            if changes_here and loop.repetition is not Repetition.UNROLLED:
                crossed.append(loop)
            loop = loop.context.loop
        for loop in reversed(crossed):
            if cell not in loop.carried:
                loop.carried[cell] = self.carry(value, loop, cell)
                self.trace.carried.append(loop.carried[cell])
            value = loop.carried[cell]
        return value

    def carry(self, initial: Value, loop: Loop, cell: Cell) -> Carried:
        carried = Carried(initial, loop, cell, loop.context._replace(loop=loop))
        self.trace.values.append(carried)
        return carried

    def write(self, cell: Cell, value: Value, target: n.Node) -> None:
        """An assignment in the code."""
        cell.writes.append(Write(value, target, self.context, self.tick()))
        if value.kind in (Kind.CONTAINER, Kind.TENSOR, Kind.OBJECT):
            value.homes = [*(value.homes or ())[:4], cell]
        if isinstance(cell.holder, Container):
            cell.holder.inputs.append(value)
        self.set(cell, value)

    def set(self, cell: Cell, value: Value) -> None:
        if self.journal is not None and cell not in self.journal:
            born = cell.holder.start if isinstance(cell.holder, Frame) else birth(cell.holder)
            # What was born in this very branch has no earlier state to go back to.
            if born is None or born.branch is not self.context.branch:
                self.journal[cell] = cell.value, cell.written_in
        cell.value, cell.written_in = value, self.context

    @contextmanager
    def undone(self, context: Context) -> Iterator[dict[Cell, Value]]:
        """Run in `context`, then take all assignments back. The dict is filled with them on the way out."""
        outer, outer_journal = self.context, self.journal
        journal: Journal = {}
        changes: dict[Cell, Value] = {}
        self.context, self.journal = context, journal
        try:
            yield changes
        finally:
            for cell, before in journal.items():
                changes[cell] = cell.value
                cell.value, cell.written_in = before
            self.context, self.journal = outer, outer_journal

    @contextmanager
    def back_in(self, context: Context) -> Iterator[None]:
        """Catch up on something that happened earlier, so that no branch under way can undo it."""
        outer, outer_journal = self.context, self.journal
        self.context, self.journal = context, None
        try:
            yield
        finally:
            self.context, self.journal = outer, outer_journal

    def leave(self, outer: Context) -> None:
        """Go back to an outer context. The grad mode is global state, and stays as it is."""
        grad = self.context.grad
        self.context = outer if outer.grad is grad else outer._replace(grad=grad)

    def switch_grad(self, mode: Grad) -> None:
        self.context = self.context._replace(grad=mode)
