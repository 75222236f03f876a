"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from memlint.analysis import hints
from memlint.analysis.context import Branch, Condition, Context, Frame, Grad, Loop, Repetition
from memlint.analysis.interpreter import conditions, expressions, items, paths, statements
from memlint.analysis.interpreter.machine import Flow, Machine
from memlint.analysis.module import guards_an_import
from memlint.analysis.ops import Op
from memlint.analysis.path_conditions import condition_of
from memlint.analysis.values import (
    Carried,
    Cell,
    Choice,
    Constant,
    Container,
    Item,
    Link,
    Value,
    literal,
    options,
    plain,
)
from memlint.models.schema import Kind
from memlint.source import nodes as n

_MOST_UNROLLED_PASSES = 4
_MOST_UNROLLED_LOOPS = 2
_DEEPEST_TIED_PART = 4
_SHORT_BODY = 200
"""Characters. A loop this short over literal objects is set-up, such as `for net in (a, b): net.eval()`."""


def branch(
    m: Machine,
    node: n.Node,
    arms: Sequence[Callable[[], Flow]],
    handlers: Sequence[n.Arm] = (),
    test: Value | None = None,
) -> Flow:
    """Run each arm from the same state, and merge what they leave.

    The last arms may be exception handlers. With a `test`, the first of two is taken where that holds.
    """
    outer = m.context
    outcomes: list[tuple[Flow, dict[Cell, Value], Grad]] = []
    holding = None if test is None else condition_of(test, holds=True)
    for index, arm in enumerate(arms):
        handler = index - (len(arms) - len(handlers))
        condition = Condition(holding.test, not holding.holds) if holding and index else holding
        taken = Branch(handlers[handler] if handler >= 0 else node, index, outer.branch, handler >= 0, condition)
        with m.undone(Context(outer.root, outer.frame, outer.grad, outer.loop, taken, outer.forward)) as changes:
            flow = arm()
            outcomes.append((flow, changes, m.context.grad))
    _merge(m, node, outcomes, holding)
    modes = {grad for flow, _, grad in outcomes if flow is not Flow.RAISE}
    if modes - {outer.grad}:
        m.switch_grad(modes.pop() if len(modes) == 1 else Grad.UNKNOWN)
    return min(flow for flow, _, _ in outcomes)


def _merge(
    m: Machine, node: n.Node, outcomes: list[tuple[Flow, dict[Cell, Value], Grad]], condition: Condition | None
) -> None:
    frame, loop = m.context.frame, m.context.loop
    if loop is not None and any(flow in (Flow.BREAK, Flow.CONTINUE) for flow, _, _ in outcomes):
        loop.exits_early = loop.exits_early or any(flow is Flow.BREAK for flow, _, _ in outcomes)
        is_direct_break = outcomes[0][0] is Flow.BREAK and m.context.is_always_run_by(loop)
        loop.breaks_when += [condition] if condition is not None and is_direct_break else []
        loop.exits += [changes for flow, changes, _ in outcomes if flow in (Flow.BREAK, Flow.CONTINUE)]
    going_on = [changes for flow, changes, _ in outcomes if flow is Flow.NEXT]
    # A `return` ends this frame's variables, but what it did to objects stays.
    lasting = going_on + [changes for flow, changes, _ in outcomes if flow is Flow.RETURN]
    for cell in dict.fromkeys(cell for changes in lasting for cell in changes):
        arms = going_on if cell.holder is frame else lasting
        if any(cell in changes for changes in arms):
            values = [changes[cell] if cell in changes else m.read(cell) for changes in arms]
            m.set(cell, joined := m.join(values, node))
            if isinstance(joined, Choice) and joined.node is node and joined.inputs == values and arms is going_on:
                joined.condition = condition


def either(m: Machine, node: n.Node, arms: Sequence[Callable[[], Value]]) -> Value:
    if len(arms) == 1:
        return arms[0]()
    results: list[Value] = []

    def recorded(arm: Callable[[], Value]) -> Callable[[], Flow]:
        def run() -> Flow:
            results.append(arm())
            return Flow.NEXT

        return run

    branch(m, node, [recorded(arm) for arm in arms])
    return m.join(results, node)


def execute_if(m: Machine, statement: n.If) -> Flow:
    test = expressions.evaluate(m, statement.test)
    if (known := conditions.truth(test)) is not None:
        return statements.execute_block(m, statement.body if known else statement.orelse)
    # Unlike `partial`, a lambda takes no C stack, which a long chain of `elif` would use up.
    arms = [lambda: _execute_arm(m, statement, test, True), lambda: _execute_arm(m, statement, test, False)]
    flow = branch(m, statement, arms, test=test)
    if isinstance(statement.body[-1], n.Jump) and not statement.orelse:
        _rule_out_tensor(m, as_written(m, statement.test, test))
    return flow


def as_written(m: Machine, node: n.Expression, test: Value) -> n.Expression:
    """For a variable that holds a test, that test, unless what it looked at has been replaced since."""
    made, frame = test.node, m.context.frame
    if not isinstance(node, n.Name) or test.context.frame is not frame or not isinstance(made, n.Comparison | n.Call):
        return node
    subjects = made.operands if isinstance(made, n.Comparison) else [each.value for each in made.arguments]
    cells = [frame.cells.get(each.name) for each in subjects[:1] if isinstance(each, n.Name)]
    return made if all(each is not None and m.read(each) in test.inputs for each in cells) else node


def _execute_arm(m: Machine, statement: n.If, test: Value, test_holds: bool) -> Flow:
    if not test_holds and paths.ends_a_dispatch(m, statement, test):
        return Flow.RAISE
    paths.follow_earlier_test(m, condition_of(test, holds=test_holds))
    written, cells = as_written(m, statement.test, test), m.context.frame.cells
    if test_holds:
        if (number := conditions.tested_for_a_number(written)) and number in cells:
            m.set(cells[number], m.plain_value(statement.test, Op.PLAIN))
        return statements.execute_block(m, statement.body)
    name, is_none = conditions.tested_for_none(written) or ("", None)
    # `if state is not None: state = fresh(state)` leaves nothing of the old state on either path.
    if is_none is False and name in cells and name in _assigned_by(statement.body):
        m.set(cells[name], m.constant(None, statement.test))
    for name in () if statement.orelse else _assigned_by(statement.body):
        if name in cells and (others := conditions.failing(test, name)) is not None:
            m.set(cells[name], m.join(others, statement.test))
    return statements.execute_block(m, statement.orelse)


def _assigned_by(block: list[n.Statement]) -> list[str]:
    targets = (target for each in block if isinstance(each, n.Assign) for target in each.targets)
    return [each.name for each in targets if isinstance(each, n.Name)]


def _rule_out_tensor(m: Machine, test: n.Expression) -> None:
    """Past `if torch.is_tensor(x): break`, `x` is no tensor."""
    if not isinstance(test, n.Call) or not test.arguments or not isinstance(name := test.arguments[0].value, n.Name):
        return
    if n.last_name(test) == "is_tensor" or (
        n.last_name(test) == "isinstance" and n.last_name(test.arguments[-1].value) == "Tensor"
    ):
        cell = m.context.frame.cells.get(name.name)
        if cell is not None and isinstance(value := m.read(cell), Choice):
            others = [each for each in options(value) if each.link not in (Link.COMPUTED, Link.APPLIED)]
            # What was ruled out stays reachable, in case it was a tuple after all.
            m.set(cell, m.join([*others, m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (value,), test)], test))


def execute_match(m: Machine, statement: n.Match) -> Flow:
    expressions.evaluate(m, statement.subject)
    arms = [partial(statements.execute_block, m, block) for arm in statement.body for block in arm.blocks()]
    return branch(m, statement, [*arms, partial(statements.execute_block, m, [])])


def execute_try(m: Machine, statement: n.Try) -> Flow:
    flow = statements.execute_block(m, statement.body)
    handlers = [] if guards_an_import(statement) else statement.handlers

    def succeed() -> Flow:
        return statements.execute_block(m, statement.orelse) if flow is Flow.NEXT else flow

    arms: list[Callable[[], Flow]] = [succeed, *(partial(statements.execute_block, m, each.body) for each in handlers)]
    outcome = branch(m, statement, arms, handlers) if handlers else succeed()
    final = statements.execute_block(m, statement.final)
    return outcome if final is Flow.NEXT else final


def repeat(m: Machine, loop: Loop, body: Callable[[], object]) -> None:
    outer = m.context
    m.trace.loops.append(loop)
    m.context = outer._replace(loop=loop)
    if body() in (Flow.BREAK, Flow.RETURN) and loop.repetition is Repetition.WRITTEN:
        loop.repetition = Repetition.UNROLLED
    _merge_exits(m, loop)
    for cell, carried in list(loop.carried.items()):
        if loop.encloses(cell.written_in):
            tie(m, carried, cell.value)
    m.leave(outer)


def _merge_exits(m: Machine, loop: Loop) -> None:
    for changes in loop.exits:
        for cell, value in changes.items():
            m.set(cell, m.join([m.read(cell), value], loop.node, Op.MERGE))
    loop.exits.clear()


def tie(m: Machine, carried: Carried, back: Value, depth: int = 0) -> None:
    carried.back = back
    carried.inputs.append(back)
    # In `while ...: x = x[0]`, tying a part makes a part of that part, without end.
    for key, part in list(carried.parts.items()) if depth < _DEEPEST_TIED_PART else ():
        node = carried.loop.node
        tie(m, part, items.element(m, back, node) if key is ... else items.part(m, back, key, node), depth + 1)


def execute_loop(m: Machine, statement: n.Repeat) -> Flow:
    loop = Loop(Repetition.WRITTEN, statement, m.context, statement.rebinds)
    if statement.target is None:

        def body() -> Flow:
            expressions.evaluate(m, statement.subject)
            return statements.execute_block(m, statement.body)

        repeat(m, loop, body)
    else:
        loop.iterable = expressions.evaluate(m, statement.subject)
        loop.context = m.context
        is_short = statement.end - statement.header_end < _SHORT_BODY
        _iterate(m, loop, statement.target, partial(statements.execute_block, m, statement.body), is_short)
    if statement.orelse:
        branch(m, statement, [partial(statements.execute_block, m, statement.orelse), lambda: Flow.NEXT])
    return Flow.NEXT


def _iterate(m: Machine, loop: Loop, target: n.Expression, body: Callable[[], object], is_short: bool) -> None:
    assert loop.iterable is not None
    iterable = loop.iterable
    passes = _literal_passes(iterable, is_short) if m.unrolling < _MOST_UNROLLED_LOOPS else None
    passes = None if passes and _is_a_sweep(m, loop.node, target) else passes

    def once() -> object:
        loop.element = items.element(m, iterable, target)
        statements.assign(m, target, loop.element)
        return body()

    def each_pass() -> None:
        m.unrolling += 1
        for value in passes or ():
            statements.assign(m, target, value)
            body()
            _merge_exits(m, loop)
        m.unrolling -= 1

    is_once = iterable.op is Op.RANGE and len(iterable.inputs) == 1 and literal(iterable.inputs[0]) == 1
    if passes or (is_once and isinstance(iterable.inputs[0].node, n.Literal)):
        loop.repetition = Repetition.UNROLLED
    repeat(m, loop, each_pass if passes else once)


def _is_a_sweep(m: Machine, loop: n.Node, target: n.Expression) -> bool:
    """Each pass builds the model that it names. Such names are no flags, and the passes are runs."""
    name, calls = n.dotted_name(target), (each for each in m.context.frame.scope.calls if loop.contains(each))
    given_it = (each for each in calls if each.arguments and n.dotted_name(each.arguments[0].value) == name)
    return name is not None and any(hints.names_a_builder(n.last_name(each)) for each in given_it)


def _literal_passes(iterable: Value, is_short: bool) -> list[Value] | None:
    if not isinstance(iterable, Container) or not iterable.length or iterable.length > _MOST_UNROLLED_PASSES:
        return None
    if any(not isinstance(home.holder, Frame) for home in iterable.homes or ()):
        return None
    values = [(iterable.cells or {})[Item(index)].value for index in range(iterable.length)]
    are_flags = all(isinstance(each, Constant) and isinstance(each.value, str | bool) for each in values)
    return values if are_flags or (is_short and any(plain(each).kind is not Kind.PLAIN for each in values)) else None


def comprehension(m: Machine, node: n.Comprehension) -> Value:
    result = m.container(node.shape, node)
    frame = m.context.frame
    # Its variables are its own: the frame's cells of the same names are put aside meanwhile.
    own = [each.name for clause in node.clauses for each in _names_in(clause.target)]
    hidden = {name: frame.cells.pop(name) for name in own if name in frame.cells}
    for name in own:
        m.variable(frame, name).written_in = m.context

    made: list[Value] = []
    loops: list[Loop] = []
    is_one_for_each = len(node.clauses) == 1 and not node.clauses[0].conditions and node.shape in ("list", "iterator")

    def run(clauses: list[n.Clause]) -> None:
        if not clauses:
            key = expressions.evaluate(m, node.key) if node.key else None
            made.append(expressions.evaluate(m, node.element))
            items.collect(m, result, key, made[-1], node)
            return
        iterable = expressions.evaluate(m, clauses[0].iterable)

        def body() -> None:
            for condition in clauses[0].conditions:
                expressions.evaluate(m, condition)
            run(clauses[1:])

        loops.append(Loop(Repetition.WRITTEN, node, m.context, iterable=iterable))
        _iterate(m, loops[-1], clauses[0].target, body, is_one_for_each and iterable.op is Op.TUPLE)

    run(node.clauses)
    for name in own:
        frame.cells.pop(name, None)
    frame.cells.update(hidden)
    is_unrolled = is_one_for_each and loops[0].repetition is Repetition.UNROLLED and len(made) > 1
    return items.sequence(m, "list", made, node) if is_unrolled else result


def _names_in(target: n.Expression) -> list[n.Name]:
    if isinstance(target, n.Display):
        return [name for element in target.elements for name in _names_in(element)]
    if isinstance(target, n.Starred):
        return _names_in(target.value)
    return [target] if isinstance(target, n.Name) else []
