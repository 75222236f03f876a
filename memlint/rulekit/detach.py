"""The fix that cuts a kept tensor from its graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from memlint.analysis.facts.device_uses import use_on_device
from memlint.analysis.facts.devices import Device
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.kept_graphs import KeptGraph
from memlint.analysis.facts.retention import Accumulation
from memlint.analysis.module import Place
from memlint.analysis.ops import Op
from memlint.analysis.proof.flows import Outcome
from memlint.analysis.values import Choice, Container, Link, Value, literal, nearby, options, plain, upstream
from memlint.models.schema import Kind
from memlint.rulekit import edits
from memlint.rulekit.diagnostic import Edit, Fix, Label
from memlint.source import nodes as n

_TAKE_ONE_ITEM = ("append", "appendleft", "update", "add_", "copy_")
_DOUBTS = {
    Outcome.UNCHANGED: "later code may expect the tensor on the GPU",
    Outcome.RETURNED: "a caller out of view may differentiate it",
    Outcome.UNKNOWN: "a use of it could not be proved to do without the graph",
}
Carrier = tuple[n.Expression, Value]


class Cut(NamedTuple):
    fix: Fix | None
    needed_at: Place | None = None
    """A later use that has to have the graph."""


def cut_graph(facts: Facts, graph: KeptGraph) -> Cut:
    if graph.site.module is not facts.module:
        return Cut(None)
    carriers = [each for node, value in _entries(facts, graph) for each in _carriers(facts, node, value)]
    if not carriers or not all(_is_tensor(facts, value) for _, value in carriers):
        return Cut(None)
    is_stored = graph.how is Accumulation.STORED or graph.site is not graph.retention.site
    suffixes, changes, doubts = [], [], list[Label]()
    for node, value in carriers:
        term = Place(node, facts.module)
        outcome, at = facts.proofs.detaching(term, is_stored=is_stored)
        if outcome is Outcome.BROKEN:
            return Cut(None, at)
        if _may_be_a_number(value):
            # It stays a tensor, as later code may call `.item()` on the total.
            wrapped = [Edit(node.start, node.start, "torch.as_tensor("), Edit(node.end, node.end, ").detach()")]
            is_enough = len(carriers) == 1 and facts.sizes.is_loss_like(value, facts.autograd.has_graph)
            is_possible = is_enough and facts.module.tree.scope.imports.get("torch") == "torch"
            return Cut(Fix("Detach it, be it a tensor or a number", wrapped, is_safe=False) if is_possible else None)
        is_number = outcome is Outcome.UNCHANGED and facts.proofs.number_will_do(term, is_stored=is_stored)
        suffixes.append(".item()" if is_number else ".detach()" + ".cpu()" * _belongs_on_host(facts, graph, value))
        changes += edits.with_suffix(facts.module, node, suffixes[-1])
        if outcome is not Outcome.UNCHANGED or suffixes[-1].endswith(".cpu()"):
            doubts.append(Label(at or term, _DOUBTS[outcome]))
    return Cut(Fix(f"Add `{suffixes[0]}`", changes, not doubts, doubt=next(iter(doubts), None)))


def _may_be_a_number(value: Value) -> bool:
    """A number has no `detach`."""
    found = nearby([value], lambda each: plain(each).inputs if isinstance(plain(each), Choice) else ())
    return any(type(literal(plain(each))) in (int, float) for each in found)


def _entries(facts: Facts, graph: KeptGraph) -> list[Carrier]:
    """The expressions at the site that bring the graph in, with their values."""
    kept, node = graph.retention, graph.site.node
    if graph.site is not kept.site:
        return _arguments(facts, graph)
    if isinstance(node, n.Comprehension):
        return [(node.element, kept.term)]
    if isinstance(node, n.Call):
        first = node.argument("", 0) if n.last_name(node) in _TAKE_ONE_ITEM else None
        return [(first.value, _unwrapped(kept.term))] if first else []
    if isinstance(node, n.AugmentedAssign):  # `items += [x]`
        items = node.value.elements if isinstance(node.value, n.Display) else []
        return [(items[0], kept.term.inputs[0])] if len(items) == 1 and kept.term.op is Op.ELEMENT else []
    statement = facts.module.statement_at(node)
    if graph.how is Accumulation.SUMMED:
        sums = (each for each in nearby([kept.term], facts.autograd.parents) if each.op in ("add", "sub"))
        joint = kept.joint or next(sums, None)
        return _new_operands(facts, graph, joint) if joint and statement.contains(joint.node) else []
    if isinstance(statement, n.Assign) and statement.value and statement.targets == [node] and kept.insert is not None:
        return [(statement.value, _unwrapped(kept.term))]
    return []


def _unwrapped(term: Value) -> Value:
    while term.op in (Op.COPY, Op.OPERANDS) and term.inputs:
        term = term.inputs[0]
    return term


def _new_operands(facts: Facts, graph: KeptGraph, joint: Value) -> list[Carrier]:
    node, kept = joint.node, graph.retention
    if isinstance(node, n.AugmentedAssign) and len(joint.inputs) == 2:
        return [(node.value, joint.inputs[1])]
    if not isinstance(node, n.Binary) or len(joint.inputs) != 2:
        return []
    pairs = [(node.left, joint.inputs[0]), (node.right, joint.inputs[1])]
    return [
        (each, value)
        for each, value in pairs
        if value is kept.term or (kept.joint is None and kept.holder_text not in facts.module.text(each))
    ]


def _arguments(facts: Facts, graph: KeptGraph) -> list[Carrier]:
    node = graph.site.node
    frame = next(
        each for each in graph.retention.site.context.frames() if each.call is not None and each.call.node is node
    )
    if not isinstance(node, n.Call) or frame.call is None or any(each.star for each in node.arguments):
        return []
    if len(node.arguments) != len(frame.call.values) or frame.result in facts.escapes.differentiated:
        return []
    behind = set(upstream([graph.retention.term], facts.autograd.parents))
    pairs = zip(node.arguments, frame.call.values, strict=True)
    return [
        (argument.value, value)
        for argument, value in pairs
        if value in behind or not behind.isdisjoint(value.inputs if isinstance(value, Container) else ())
    ]


def _carriers(facts: Facts, node: n.Expression, value: Value) -> Iterator[Carrier]:
    """The innermost parts of the expression that are enough to cut."""
    if not facts.autograd.has_graph(value):
        return
    parts: list[n.Expression] = []
    if value.node is node and isinstance(node, n.Binary) and sum(map(facts.autograd.has_graph, value.inputs)) == 1:
        parts = (
            [node.left, node.right]
            if all(each.kind is Kind.PLAIN or facts.autograd.has_graph(each) for each in value.inputs)
            else []
        )
    elif value.node is node and isinstance(node, n.Display | n.DictDisplay):
        parts = node.elements if isinstance(node, n.Display) else [each for _, each in node.entries]
    if parts and len(parts) == len(value.inputs) and not any(isinstance(each, n.Starred) for each in parts):
        for part, each in zip(parts, value.inputs, strict=True):
            yield from _carriers(facts, part, each)
    else:
        yield node, value


def _is_tensor(facts: Facts, value: Value) -> bool:
    """Rather than a tuple or a dict that holds one."""
    attached = [each for each in options(value) if facts.autograd.has_graph(each)]
    return all(
        each.kind is not Kind.CONTAINER
        and each.kind is not Kind.DISTRIBUTION
        and (
            each.kind is Kind.TENSOR
            or each.link is Link.COMPUTED
            or facts.sizes.is_scalar(each)
            or _is_operand(facts, each)
        )
        for each in attached
    )


def _is_operand(facts: Facts, value: Value) -> bool:
    users = facts.autograd.users.get(value, ())
    return any(each.link is Link.COMPUTED and each.op not in ("cat", "stack") for each in users) or value.op in (
        "squeeze",
        "view",
        "reshape",
    )


def _belongs_on_host(facts: Facts, graph: KeptGraph, value: Value) -> bool:
    """It is large, and nothing in view needs it on the accelerator. A metric compares it with labels that are there."""
    is_small = graph.how is not Accumulation.STORED or facts.sizes.is_loss_like(value)
    is_in_tensor = graph.retention.insert is not None and graph.retention.insert.holder.kind is Kind.TENSOR
    is_in_library = graph.retention.insert is not None and graph.retention.insert.holder.kind is Kind.OBJECT
    if is_small or is_in_tensor or is_in_library or facts.devices.of(value) is Device.HOST:
        return False
    return (
        facts.escapes.wanted_on_device.isdisjoint(graph.retention.contents)
        and use_on_device(facts, graph.retention) is None
    )
