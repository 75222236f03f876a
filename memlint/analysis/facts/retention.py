"""Where something is added, pass after pass, to a holder that outlives a loop. Graphs play no part yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from memlint.analysis.context import Context, Frame, Loop, Repetition, Site
from memlint.analysis.events import Insert, Insertion, Trace
from memlint.analysis.facts.loops import is_in_last_pass, repeating, varies_with, written_loops
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Carried,
    Cell,
    Choice,
    Comparison,
    Container,
    Link,
    Value,
    Write,
    birth,
    literal,
    options,
    plain,
    upstream,
)
from memlint.models.operations import Effect
from memlint.models.schema import Kind
from memlint.source import nodes as n

Parents = Callable[[Value], Sequence[Value]]
FEW_ITEMS = 16
"""A deque or a loop with a limit up to this is bounded."""
_BLENDING = frozenset({"add", "sub", "mul", "div", "lerp", "neg", Op.COPY, Op.OPERANDS})


class Accumulation(Enum):
    SUMMED = auto()
    STORED = auto()
    FED_BACK = auto()
    """The old value goes through a model, or other operations, to make the new one."""


@dataclass(eq=False)
class Retention:
    how: Accumulation
    loop: Loop
    site: Site
    """The assignment's target, or the call that stores."""
    holder_node: n.Node
    term: Value
    """What each pass adds."""
    contents: list[Value]
    """The values through which the holder is read."""
    cells: list[Cell]
    """The variables and attributes that are, or hold, the holder."""
    is_reset: bool
    """Some passes start afresh."""
    joint: Value | None = None
    """The operation that combines the old value with the term."""
    insert: Insert | None = None

    @property
    def is_of_first_passes(self) -> bool:
        """Only the loop around then makes it grow."""
        return is_in_first_passes(self.site.context, self.loop)

    @property
    def holder_text(self) -> str:
        return self.site.module.text(self.holder_node)


def is_in_first_passes(context: Context, loop: Loop) -> bool:
    """It stands under a test such as `if index == 0`."""
    tests = (each.condition for each in context.branches() if each.condition and each.condition.holds)
    limited = (test for test, _ in tests if isinstance(test, Comparison) and test.operator in ("<", "<=", "=="))
    counted = (each for each in limited if each.inputs[0].op is Op.COUNTER)
    return any(each.inputs[0].context.loop is loop and _is_few(each.inputs[-1]) for each in counted)


def through_variables(trace: Trace, parents: Parents, is_wanted: Callable[[Carried], bool]) -> Iterator[Retention]:
    """`total = total + x` and its like: the value at the end of a pass is made from the one at its start."""
    for whole in trace.carried:
        if whole.loop.repetition in (Repetition.UNROLLED, Repetition.WORLD) or not whole.context.root.counts:
            continue
        for carried in _with_parts(whole):
            if carried.back is not None and is_wanted(carried):
                yield from _cycle_through(carried, parents)


def _with_parts(carried: Carried) -> list[Carried]:
    return [carried, *(each for part in carried.parts.values() for each in _with_parts(part))]


def _cycle_through(carried: Carried, parents: Parents) -> Iterator[Retention]:
    assert carried.back is not None
    loop = carried.loop

    def inside(value: Value) -> Sequence[Value]:
        is_earlier_pass = isinstance(value, Carried) and value.loop is loop
        return parents(value) if loop.encloses(value.context) and not is_earlier_pass else ()

    cycle = _paths([carried.back], carried, inside)
    if not cycle:
        return
    writes = [each for each in carried.cell.writes if loop.encloses(each.context)]
    continued = _paths([each.value for each in writes], carried, inside)
    is_reset = any(each.value not in continued and not _initializes(each, carried.cell) for each in writes)
    first_writes: dict[Value, Write] = {}
    for write in writes:
        for value in list(upstream([write.value], lambda each: () if each in first_writes else inside(each))):
            first_writes.setdefault(value, write)
    how = _accumulation_of(cycle)
    contents = [carried, carried.back]
    joints = [each for each in cycle if each.link in (Link.COMPUTED, Link.APPLIED) or each.op == "cat"]
    for joint in joints:
        if (kept := first_writes.get(joint)) is not None:
            for term in [joint] if how is Accumulation.FED_BACK else _terms_of(joint, cycle, parents):
                yield Retention(how, loop, kept.site, kept.node, term, contents, [carried.cell], is_reset, joint)


def _terms_of(joint: Value, cycle: dict[Value, None], parents: Parents) -> list[Value]:
    operands = [
        each for operand in parents(joint) for each in (parents(operand) if _is_list_on(operand, cycle) else [operand])
    ]
    own_contents = {each.rest for each in cycle}
    return [each for each in operands if each not in cycle and each not in own_contents]


def _is_list_on(value: Value, cycle: dict[Value, None]) -> bool:
    return isinstance(value, Container) and value in cycle


def _paths(ends: list[Value], start: Value, parents: Parents) -> dict[Value, None]:
    """The values that lie between the two, nearest to `start` first."""
    children: dict[Value, list[Value]] = {}
    for value in upstream(ends, parents):
        for parent in parents(value):
            children.setdefault(parent, []).append(value)
    return dict.fromkeys(upstream([start], lambda each: children.get(each, ()))) if start in children else {}


def _accumulation_of(cycle: dict[Value, None]) -> Accumulation:
    computed = [each for each in cycle if each.link is not Link.SAME or each.op == "cat"]
    changing = [each for each in computed if each.effect is not Effect.CONVERT]
    if all(each.op in _BLENDING for each in changing):
        return Accumulation.SUMMED
    is_cut_short = any(each.op is Op.INDEX for each in cycle)
    joins = all(each.effect is Effect.CONCATENATE for each in changing)
    return Accumulation.STORED if joins and not is_cut_short else Accumulation.FED_BACK


def _initializes(write: Write, cell: Cell) -> bool:
    """`if state is None: state = ...` happens once."""
    condition = write.context.branch.condition if write.context.branch else None
    test = condition.test if condition else None
    if not isinstance(test, Comparison) or test.operator not in ("is", "is not", "=="):
        return False
    tested = test.inputs[0]
    return tested.cell is cell if isinstance(tested, Carried) else any(each.value is tested for each in cell.writes)


def through_containers(trace: Trace, is_wanted: Callable[[Value], bool]) -> Iterator[Retention]:
    """Appends, entries under a new key, and writes into a tensor. One for each loop that the holder outlives."""
    into: dict[Value, list[Insert]] = {}
    for insert in trace.inserts:
        into.setdefault(insert.holder, []).append(insert)
    for insert in trace.inserts:
        if not insert.context.root.counts or not is_wanted(insert.value) or _is_bounded(insert):
            continue
        # In `results[name] = {}`, the line to show is the later one that fills it.
        fills = [each for each in into.get(insert.value, ()) if each.time > insert.time and is_wanted(each.value)]
        for loop in repeating(insert.context):
            if loop.encloses(birth(insert.holder)):
                break
            resets = _resets(trace, insert.holder, loop)
            if any(context.is_always_run_by(loop) and next(repeating(context)) is loop for context in resets):
                break
            if not is_in_last_pass(insert.site, loop) and (how := _accumulation_into(insert, loop)) is not None:
                holder = insert.holder
                contents = [holder, holder.rest] if holder.rest else [holder]
                cells = [cell for each in with_tables(holder) for cell in _lasting_homes(each, loop)]
                for each in [one for one in fills if loop.encloses(one.context)] or [insert]:
                    yield Retention(
                        how, loop, each.site, each.holder_node, each.value, contents, cells, bool(resets), insert=insert
                    )


def _is_bounded(insert: Insert) -> bool:
    """By the holder's capacity, by a key such as `step % 4`, or by a test such as `if index < 4`."""
    holder = insert.holder
    bounds = [holder.capacity] if isinstance(holder, Container) else []
    if insert.key is not None and isinstance(insert.key.node, n.Binary) and insert.key.node.operator == "%":
        bounds += insert.key.inputs[1:]
    for test, holds in filter(None, (each.condition for each in insert.context.branches())):
        if isinstance(test, Comparison) and holds and test.operator in ("<", "<=", "=="):
            count = test.inputs[0]
            is_own_length = count.op is Op.LEN and holder in options(count.inputs[0]) and test.operator != "=="
            is_count = count.op is Op.COUNTER and _is_only_loop(count, insert)
            bounds += test.inputs[-1:] if is_own_length or is_count else []
    return any(map(_is_few, bounds))


def _is_few(bound: Value | None) -> bool:
    return isinstance(most := literal(bound and (bound.default or bound)), int) and most <= FEW_ITEMS


def _is_only_loop(count: Value, insert: Insert) -> bool:
    """The holder does not outlive the loop that counts."""
    outer = next(written_loops(count.context.loop.context), None) if count.context.loop else None
    return outer is None or outer.encloses(birth(insert.holder))


def _resets(trace: Trace, holder: Value, loop: Loop) -> list[Context]:
    """Where, in the loop, the holder is emptied, shortened or replaced."""
    wholes = with_tables(holder)
    found = [each.context for whole in wholes for each in trace.removed.get(whole, ())]
    for whole in wholes:
        for cell in _lasting_homes(whole, loop):
            found += [each.context for each in cell.writes if whole not in options(each.value)]
            if not isinstance(cell.holder, Frame) and cell.holder.kind is Kind.CONTAINER and cell.holder not in wholes:
                wholes.append(cell.holder)
    return [each for each in found if loop.encloses(each)]


def with_tables(holder: Value) -> list[Value]:
    return [holder, *with_tables(holder.table)] if isinstance(holder, Container) and holder.table else [holder]


def _lasting_homes(holder: Value, loop: Loop) -> list[Cell]:
    """Those that held it before the loop, as opposed to a local name that one pass gives it."""
    return [
        cell
        for cell in holder.homes or ()
        if any(each.value is holder and not loop.encloses(each.context) for each in cell.writes)
    ]


def _accumulation_into(insert: Insert, loop: Loop) -> Accumulation | None:
    if insert.how is Insertion.APPEND:
        return Accumulation.STORED
    if insert.how is Insertion.SUM:
        return Accumulation.SUMMED
    old = _old_entry(insert, loop)
    if insert.how is Insertion.IN_PLACE:
        is_blend = any(each.op == "mul" and old in each.inputs for each in _recipe(insert, loop))
        return Accumulation.STORED if old is None else Accumulation.FED_BACK if is_blend else Accumulation.SUMMED
    if old is not None:
        return Accumulation.SUMMED
    is_known = isinstance(insert.holder, Container)
    return Accumulation.STORED if is_known and insert.key is not None and varies_with(insert.key, loop) else None


def _recipe(insert: Insert, loop: Loop) -> Iterator[Value]:
    def operands(value: Value) -> Sequence[Value]:
        is_blend = value.op in _BLENDING or isinstance(value, Choice)
        return value.inputs if is_blend and value.op is not Op.REST and loop.encloses(value.context) else ()

    return upstream([insert.value], operands)


def _old_entry(insert: Insert, loop: Loop) -> Value | None:
    """The holder's own entry, where the new one is computed from it."""
    recipe = list(_recipe(insert, loop))
    if not any(each.link is Link.COMPUTED and each.op is not Op.COPY for each in recipe):
        return None
    if (itself := next((each for each in recipe if plain(each) is insert.holder), None)) is not None:
        return itself
    entries = [each for each in recipe if each.op in (Op.INDEX, Op.ELEMENT) and each.owner is not None]
    return next((each for each in entries if each.owner and insert.holder in options(plain(each.owner))), None)
