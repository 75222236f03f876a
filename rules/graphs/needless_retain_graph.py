"""`retain_graph=True` is set on the last backward pass through a graph.

## Why it matters

The activations then live until the next step has built its own, so two graphs are in memory at the peak. The flag is
often added to silence "Trying to backward through the graph a second time", whose cause is a missing `detach`.

## Example

```python
def train(model, loader, optimizer):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward(retain_graph=True)
        optimizer.step()
```

## Use instead

```python
def train(model, loader, optimizer):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
```

## When it stays silent

`create_graph` is set too. If an exemption applies for one caller, the call is not reported for any.

## Fix

Drops the argument. It is unsafe: a model out of view may keep state that needs it.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Fix,
    Place,
    Severity,
    Verdicts,
    edits,
    rule,
)
from memlint.rulekit.terms import (
    Backward,
    Carried,
    Kind,
    Link,
    Loop,
    Op,
    Repetition,
    Value,
    is_over_loader,
    literal,
    reach,
    repeating,
)
from memlint.rulekit.terms import nodes as n

exempt = Exemptions["Retaining"]()


class Retaining:
    def __init__(self, facts: Facts, backward: Backward) -> None:
        self.backward = backward
        self.graph = reach(backward.objectives)
        self.nodes = {each for each in self.graph if _may_be_node(facts, each)}
        self.loop = next(repeating(backward.context), None)


@rule("MEM104", "needless-retain-graph", "warning", exempt, has_fix=True)
def check(facts: Facts) -> Verdicts:
    for backward in filter(_only_retains, facts.backwards):
        node, module = backward.node, backward.site.module
        if isinstance(node, n.Call) and (argument := node.argument("retain_graph")) is not None:
            yield exempt(facts, Retaining(facts, backward), Place(argument, module)) or Diagnostic(
                Place(argument, module),
                Severity.WARNING,
                "nothing goes through this graph again, yet `retain_graph` keeps its activations for as "
                "long as the loss lives",
                "remove `retain_graph=True`; if `backward()` then raises, a tensor from an earlier step "
                "lacks a `.detach()`",
                fix=Fix("Remove `retain_graph=True`", [edits.without_argument(module, node, argument)], is_safe=False),
            )


def _only_retains(backward: Backward) -> bool:
    keywords = backward.call.keywords if backward.call is not None and backward.fills_grad else {}
    return literal(keywords.get("retain_graph")) is True and "create_graph" not in keywords


def _may_be_node(facts: Facts, value: Value) -> bool:
    is_call = value.link is Link.APPLIED or (value.link is Link.OPAQUE and value.op is Op.CALL)
    return is_call or (value.link is Link.COMPUTED and facts.autograd.has_graph(value))


@exempt.when("built-out-of-view", "the graph was built out of view", vetoes=True)
def built_out_of_view(facts: Facts, call: Retaining) -> bool:
    return not any(each.link is Link.APPLIED or each.requires_grad for each in call.graph)


@exempt.when("later-backward", "a later backward pass may share part of the graph", vetoes=True)
def later_backward(facts: Facts, call: Retaining) -> bool:
    own = call.backward
    others = facts.trace.inside(own.context.root, facts.trace.backwards)
    # A generator is followed to its end at once, though a context manager runs its rest after the block.
    later = [each for each in others if each.time > own.time or _is_in_a_manager(each, own)]
    later = [each for each in later if not each.context.excludes(own.context)]
    if later and any(each.call and not each.call.values for each in call.nodes if each.link is Link.APPLIED):
        return True  # a call without arguments reads a graph that some object holds
    graphs = (reach(each.objectives) for each in later)
    return any(not call.nodes.isdisjoint(each) or not any(_may_be_node(facts, one) for one in each) for each in graphs)


def _is_in_a_manager(backward: Backward, own: Backward) -> bool:
    frames = (each for each in backward.context.frames() if not own.context.is_under(each))
    return any(each.function and "contextmanager" in map(n.last_name, each.function.decorators) for each in frames)


@exempt.when("older-graph", "part of the graph was built before this pass of the loop", vetoes=True)
def older_graph(facts: Facts, call: Retaining) -> bool:
    return call.loop is not None and any(_is_older(facts, each, call.loop) for each in call.graph)


def _is_older(facts: Facts, value: Value, loop: Loop) -> bool:
    if isinstance(value, Carried):
        is_handed_down = value.loop.encloses(loop.context._replace(loop=loop)) and len(value.inputs) > 1
        return is_handed_down and any(_may_be_node(facts, each) for each in reach([value]))
    if loop.encloses(value.context) or value.kind not in (Kind.TENSOR, Kind.UNKNOWN, Kind.CONTAINER):
        return False
    if value.link is Link.APPLIED:
        is_given_data = value.call is not None and bool(value.call.values) and loop.iterable not in (None, value)
        return is_given_data or facts.autograd.has_graph(value)
    has_graph = facts.autograd.has_graph(value) or any(each.key == "weight" for each in value.inputs)
    return value.link is Link.COMPUTED and has_graph


@exempt.when("graph-escapes", "part of the graph is returned, stored or handed to code out of view", vetoes=True)
def graph_escapes(facts: Facts, call: Retaining) -> bool:
    escapes = facts.escapes
    is_single_call = call.loop is None or call.loop.repetition is Repetition.ROOT
    return (
        not call.nodes.isdisjoint(escapes.maybe_differentiated)
        or (not facts.loops.updates_after(call.backward) and any(map(escapes.leaves_view, call.nodes)))
        or (is_single_call and any(each in escapes.stored for each in call.nodes - set(call.backward.objectives)))
    )


@exempt.when("part-of-a-callers-loss", "a caller goes on to build another result on the same term", vetoes=True)
def part_of_a_callers_loss(facts: Facts, call: Retaining) -> bool:
    frame = call.backward.context.frame
    given = [each for each in frame.arguments if each in call.nodes] if frame.caller else []
    users = (user for each in given for user in facts.autograd.users.get(each, ()) if user not in call.graph)
    terms = (each for each in users if each.op in ("add", "sub") and not each.context.is_under(frame))
    return any(each in facts.escapes.returned and each.context.loop is call.backward.context.loop for each in terms)


@exempt.when("chosen-by-a-test", "the other arm of its `if` does without the flag", vetoes=True)
def chosen_by_a_test(facts: Facts, call: Retaining) -> bool:
    context = call.backward.context
    others = [
        each.context for each in facts.trace.inside(context.root, facts.trace.backwards) if not each.retains_graph
    ]
    is_whole_loop = call.loop is not None and context.is_always_run_by(call.loop)
    return (
        context.branch is not None
        and not is_whole_loop
        and any(each.branch and each.branch.node is context.branch.node and each.excludes(context) for each in others)
    )


@exempt.when(
    "parts-of-one-step", "the loop neither draws batches nor steps, so its losses may share a graph", vetoes=True
)
def parts_of_one_step(facts: Facts, call: Retaining) -> bool:
    if (loop := call.loop) is None or loop.repetition is not Repetition.WRITTEN:
        return False
    if _is_over_detached_pieces(facts, loop):
        return False
    return not (facts.trace.named_inside(loop, "step") or is_over_loader(loop) or facts.loops.feeds_model(loop))


def _is_over_detached_pieces(facts: Facts, loop: Loop) -> bool:
    """A generator hands out the pieces, and then itself passes their gradients on to the graph that they came from."""
    frames = (each.context.frame for each in facts.trace.backwards if each.call is not None and each.call.name)
    return loop.iterable is not None and any(each.yielded is loop.iterable for each in frames)
