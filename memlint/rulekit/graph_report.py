"""The parts that the rules about kept graphs share: severity, the explanation, and the line to write."""

from __future__ import annotations

from memlint.analysis.context import Loop
from memlint.analysis.facts.costs import Cost
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.growth import Growth
from memlint.analysis.module import Place
from memlint.rulekit import edits
from memlint.rulekit.detach import cut_graph
from memlint.rulekit.diagnostic import Diagnostic, Label, Severity, quoted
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


def place_of(growth: Growth) -> Place:
    """The whole statement, where the site is only an assignment's target."""
    node, module = growth.site.node, growth.site.module
    statement = module.statement_at(node)
    is_target = isinstance(statement, n.Assign | n.AugmentedAssign) and not isinstance(node, n.Call | n.Comprehension)
    return Place(statement if is_target else node, module)


def holder_of(growth: Growth) -> str:
    node = growth.site.node
    if growth.site is not growth.kept.site:
        receiver = node.callee.base if isinstance(node, n.Call) and isinstance(node.callee, n.Attribute) else None
        named = receiver or (node.base if isinstance(node, n.Subscript) else None)
        if named is not None and n.dotted_name(named) != "self":
            return quoted(Place(named, growth.site.module), "this object")
    otherwise = "this comprehension" if isinstance(node, n.Comprehension) else "this"
    is_unnamed = isinstance(growth.kept.holder_node, n.Comprehension)
    return otherwise if is_unnamed else quoted(Place(growth.kept.holder_node, growth.kept.site.module), otherwise)


def labels_of(growth: Growth) -> list[Label]:
    labels = []
    if growth.origin.op not in ("activation", "hooked"):
        labels.append(Label(growth.origin_site, "the graph is recorded here"))
    if growth.cause is not None and growth.cost in _CAUSES:
        labels.append(Label(growth.cause, _CAUSES[growth.cost]))
    if growth.site is not growth.kept.site:
        labels.append(Label(growth.kept.site, "the tensor is kept here"))
    return labels


def diagnose(facts: Facts, growth: Growth, *, does: str, instead: str) -> Diagnostic:
    """`does` is what the holder does to the graph, and `instead` the verb that the help begins with."""
    fix, needed_at = cut_graph(facts, growth)
    line = edits.preview(facts.module, fix.edits, growth.site.node) if fix else None
    labels = labels_of(growth)
    if needed_at is not None:
        labels.append(Label(needed_at, "this needs the graph"))
        advice = f"give the marked use the tensor itself, and {instead} only its `.detach()`"
    elif fix is not None and line is not None:
        advice = f"{instead} {'the number' if '.item()' in fix.message else 'it without its graph'}: `{line}`"
    else:
        advice = f"{instead} it without its graph: call `.detach()` on the tensor"
    if needed_at is None and growth.cost is Cost.NO_BACKWARD and _can_run_without_grad(facts, growth.kept.loop):
        advice += "; or run the loop under `torch.no_grad()`"
    severity = Severity.WARNING if growth.cost is Cost.NODES_ONLY else Severity.ERROR
    return Diagnostic(
        place_of(growth),
        Severity.NOTE if growth.may_be_short else severity,
        f"{holder_of(growth)} {does} the graph of every step: {_CONSEQUENCES[growth.cost]}",
        advice,
        labels,
        fix,
    )


def _can_run_without_grad(facts: Facts, loop: Loop) -> bool:
    is_own = loop.context.frame.module is facts.module
    return is_own and not facts.steps.trains(loop) and not facts.needs_grad(loop.node)
