"""The parts that the rules about kept graphs share: severity, the explanation, and the line to write."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from memlint.analysis.context import Context, Loop, Repetition
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.kept_graphs import KeptGraph, Setting
from memlint.analysis.facts.liveness import Cost
from memlint.analysis.facts.loops import LoopKind, has_stride, is_over_loader, varies_with
from memlint.analysis.facts.retention import Accumulation, Retention
from memlint.analysis.module import Place
from memlint.analysis.ops import Op
from memlint.analysis.values import Constant, Link, upstream
from memlint.rulekit import edits
from memlint.rulekit.detach import cut_graph
from memlint.rulekit.diagnostic import Diagnostic, Label, Severity, quoted
from memlint.rulekit.exemptions import Exemptions
from memlint.rulekit.rule import Verdicts
from memlint.source import nodes as n

_CONSEQUENCES = {
    Cost.NODES_ONLY: "`backward()` frees its tensors, but its nodes pile up in host memory",
    Cost.NO_BACKWARD: "no `backward()` frees its activations",
    Cost.SIDE_BRANCH: "`backward()` does not pass through this value, so what it saved stays",
    Cost.RETAINED: "`retain_graph` keeps all its activations",
    Cost.INPUT_GRAD: "the input has `requires_grad`, so each input batch and its gradient stay alive",
    Cost.NOT_SCALAR: "each step's output stays in memory with it",
}
_CAUSES = {Cost.RETAINED: "the graph is retained here", Cost.INPUT_GRAD: "the input is made to require a gradient here"}


def judge(
    facts: Facts,
    graphs: Iterable[KeptGraph],
    exempt: Exemptions[KeptGraph],
    report: Callable[[Facts, KeptGraph], Diagnostic],
) -> Verdicts:
    """The surest and most costly comes first, as a statement gets one finding."""
    leaks = []
    for graph in graphs:
        if (silence := exempt(facts, graph, graph.site, graph.retention.site)) is not None:
            yield silence
        else:
            leaks.append(graph)
    for graph in sorted(leaks, key=lambda each: (_may_be_short(facts, each), each.cost[0] is Cost.NODES_ONLY)):
        yield report(facts, graph)


def place_of(graph: KeptGraph) -> Place:
    """The whole statement, where the site is only an assignment's target."""
    node, module = graph.site.node, graph.site.module
    statement = module.statement_at(node)
    is_target = isinstance(statement, n.Assign | n.AugmentedAssign) and not isinstance(node, n.Call | n.Comprehension)
    return Place(statement if is_target else node, module)


def holder_of(graph: KeptGraph) -> str:
    node = graph.site.node
    if graph.site is not graph.retention.site:
        receiver = node.callee.base if isinstance(node, n.Call) and isinstance(node.callee, n.Attribute) else None
        named = receiver or (node.base if isinstance(node, n.Subscript) else None)
        if named is not None and n.dotted_name(named) != "self":
            return quoted(Place(named, graph.site.module), "this object")
    otherwise = "this comprehension" if isinstance(node, n.Comprehension) else "this"
    is_unnamed = isinstance(graph.retention.holder_node, n.Comprehension)
    return (
        otherwise if is_unnamed else quoted(Place(graph.retention.holder_node, graph.retention.site.module), otherwise)
    )


def labels_of(graph: KeptGraph) -> list[Label]:
    labels = []
    if graph.origin.op not in (Op.ACTIVATION, Op.HOOKED):
        labels.append(Label(graph.origin_site, "the graph is recorded here"))
    cost, cause = graph.cost
    if cause is not None and cost in _CAUSES:
        labels.append(Label(cause, _CAUSES[cost]))
    if graph.site is not graph.retention.site:
        labels.append(Label(graph.retention.site, "the tensor is kept here"))
    return labels


def diagnose(facts: Facts, graph: KeptGraph, *, does: str, instead: str) -> Diagnostic:
    """`does` is what the holder does to the graph, and `instead` the verb that the help begins with."""
    fix, needed_at = cut_graph(facts, graph)
    line = edits.preview(facts.module, fix.edits, graph.site.node) if fix else None
    labels, (cost, _) = labels_of(graph), graph.cost
    if needed_at is not None:
        labels.append(Label(needed_at, "this needs the graph"))
        advice = f"give the marked use the tensor itself, and {instead} only its `.detach()`"
    elif fix is not None and line is not None:
        advice = f"{instead} {'the number' if '.item()' in fix.message else 'it without its graph'}: `{line}`"
    else:
        advice = f"{instead} it without its graph: call `.detach()` on the tensor"
    if needed_at is None and cost is Cost.NO_BACKWARD and _can_run_without_grad(facts, graph.retention.loop):
        advice += "; or run the loop under `torch.no_grad()`"
    severity = Severity.WARNING if cost is Cost.NODES_ONLY else Severity.ERROR
    return Diagnostic(
        place_of(graph),
        Severity.NOTE if _may_be_short(facts, graph) else severity,
        f"{holder_of(graph)} {does} the graph of every step: {_CONSEQUENCES[cost]}",
        advice,
        labels,
        fix,
        hangs_on=doubt_of(facts, graph),
    )


def doubt_of(facts: Facts, graph: KeptGraph) -> Context | None:
    """A function that trains is called with grad on. Any other may not be, and what is handed in may be no list."""
    context, insert = graph.origin.context, graph.retention.insert
    if insert is not None and insert.holder.op is Op.PARAMETER:
        return insert.context
    is_open = graph.cost[0] is Cost.NO_BACKWARD and not facts.trace.inside(context.root, facts.loops.updates)
    return context if is_open else None


def _may_be_short(facts: Facts, graph: KeptGraph) -> bool:
    """True if the holder may only ever get a few terms."""
    kept, loop = graph.retention, graph.retention.loop
    if graph.setting is Setting.REPLAY:
        return False
    if graph.cost[0] is Cost.NODES_ONLY and (_gathers_one_update(facts, loop) or _is_reset_by_updates(facts, kept)):
        return True
    is_window = kept.is_reset and facts.loops.trains(loop)
    if graph.cost[0] is Cost.NO_BACKWARD and not kept.is_reset and facts.loops.kind(loop) is LoopKind.EPOCHS:
        return False
    is_short_list = graph.how is Accumulation.STORED and (is_window or _may_have_few_items(facts, graph))
    is_counted = loop.iterable is not None and loop.iterable.op is Op.RANGE and not has_stride(loop)
    return is_short_list or (is_counted and not facts.loops.trains(loop) and not facts.loops.feeds_model(loop))


def _gathers_one_update(facts: Facts, loop: Loop) -> bool:
    """It accumulates gradients: the optimizer steps only after it, and it does not go over a whole loader."""
    if loop.repetition is not Repetition.WRITTEN or is_over_loader(loop) or facts.trace.named_inside(loop, "step"):
        return False
    steps = facts.trace.named_inside(loop.context.root, "step")
    after = (each for each in steps if each.context.frame is loop.context.frame and each.node.start > loop.node.end)
    draws_with_next = bool(facts.trace.named_inside(loop, "next"))
    return draws_with_next and any(each.context.loop is loop.context.loop for each in after)


def _is_reset_by_updates(facts: Facts, kept: Retention) -> bool:
    """It starts afresh wherever the optimizer steps, so it holds only the few batches of one update."""
    writes = (write for cell in kept.cells for write in cell.writes if kept.loop.encloses(write.context))
    resets = {each.context.branch for each in writes if isinstance(each.value, Constant)} if kept.is_reset else set()
    steps = facts.trace.named_inside(kept.loop, "step")
    return bool(steps) and all(not resets.isdisjoint(each.context.branches()) for each in steps)


def _may_have_few_items(facts: Facts, graph: KeptGraph) -> bool:
    """Nothing shows that it goes over data or counts training steps: it could go over a few domains or epochs."""
    loop = graph.retention.loop
    if loop.repetition is not Repetition.WRITTEN or is_over_loader(loop):
        return False
    if loop.iterable is None or loop.iterable.op is Op.RANGE:
        return not facts.loops.is_batch_loop(loop) or not (facts.loops.trains(loop) or facts.loops.feeds_model(loop))
    if facts.loops.trains(loop) and facts.loops.is_batch_loop(loop) and facts.trace.named_inside(loop, "step"):
        inputs = graph.forward.values if graph.forward else []
        return not any(varies_with(each, loop) for each in (graph.retention.term, *inputs))
    drawn = upstream(
        facts.trace.inside(loop, facts.devices.moves),
        lambda each: each.inputs if loop.encloses(each.context) and each.link is not Link.APPLIED else (),
    )
    return not any(each.op is Op.ELEMENT and each.context.loop is loop for each in drawn)


def _can_run_without_grad(facts: Facts, loop: Loop) -> bool:
    is_own = loop.context.frame.module is facts.module
    return is_own and not facts.loops.trains(loop) and not facts.grad_needs.lie_in(loop.node)
