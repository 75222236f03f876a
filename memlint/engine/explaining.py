"""`check --explain`: what the analysis knows of one line, and what each rule made of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from memlint.analysis.context import Context, Grad, Repetition, Root, Site
from memlint.analysis.driver import is_unit_test
from memlint.analysis.events import Call
from memlint.analysis.facts.autograd import forward_site
from memlint.analysis.facts.devices import Device
from memlint.analysis.facts.loops import is_called_each_step, repeating
from memlint.analysis.facts.roles import is_frozen
from memlint.analysis.module import Module, Place
from memlint.analysis.project import Project
from memlint.analysis.values import Link, Value, nearby
from memlint.engine.judging import Judgement, judge
from memlint.models.schema import Kind
from memlint.rulekit import Facts, Rule, quoted
from memlint.source import nodes as n

_MOST_RUNS, _MOST_LINES = 3, 12
_NAMED = (n.Name, n.Attribute, n.Subscript, n.Call)
_NOTHING_KNOWN = "no graph is known"
_GRAD = {Grad.ON: "on", Grad.OFF: "off", Grad.UNKNOWN: "not known: a flag or code out of view may turn it off"}
_DEVICES: dict[Device | None, str] = {Device.HOST: "on the host", Device.ACCELERATOR: "on the GPU"}
_ROLES = {Kind.MODULE: "a model", Kind.LAYER: "a module without weights to train", Kind.LOSS: "a loss"}
_NO_DATA = (Kind.CALLABLE, Kind.OPTIMIZER, Kind.LOADER, Kind.DATASET, Kind.LAYER, Kind.LOSS, Kind.MODULE, Kind.OBJECT)


@dataclass
class Run:
    """One of the ways in which the analysis got to the statement."""

    entry_point: str
    facts: list[str]


@dataclass
class Explanation:
    verdicts: dict[str, list[str]] = field(default_factory=dict)
    """By rule code. A rule that had nothing to look at is left out."""
    exemptions: set[tuple[str, str]] = field(default_factory=set)
    """Each code with the name of one that applied."""
    runs: list[Run] = field(default_factory=list)
    more_runs: int = 0
    is_unit_test: bool = False
    limits: list[str] = field(default_factory=list)


class Explainer:
    def __init__(self, project: Project, statement: n.Statement, name_of: Callable[[Path], str]) -> None:
        self._module, self._name_of = project.home, name_of
        end = statement.header_end if isinstance(statement, n.Compound) else statement.end
        self._span = n.Node(statement.start, end)
        self.judgement: Judgement = judge(project, frozenset(filter(self._span.contains, n.descendants(statement))))
        self._facts: Facts = self.judgement.facts

    def explain(self, why_hidden: Callable[[Rule, n.Node], str | None]) -> Explanation:
        found = Explanation(limits=list(self._facts.project.limits_reached))
        for rule, verdict in self._verdicts(why_hidden):
            if verdict not in found.verdicts.setdefault(rule.code, []):
                found.verdicts[rule.code].append(verdict)
        around = [each for each in self._module.definitions_around(self._span) if isinstance(each, n.Function)]
        found.is_unit_test = any(is_unit_test(self._facts.project, each) for each in around)
        silences = self.judgement.silences
        found.exemptions = {(rule.code, each.exemption.name) for rule, each in silences if self._is_here(each.places)}
        runs = {(each.entry_point, *each.facts): each for each in self._runs()}
        found.runs, found.more_runs = list(runs.values())[:_MOST_RUNS], max(0, len(runs) - _MOST_RUNS)
        return found

    def _verdicts(self, why_hidden: Callable[[Rule, n.Node], str | None]) -> Iterator[tuple[Rule, str]]:
        judgement = self.judgement
        for rule, each in (*judgement.reported, *judgement.elsewhere):
            if self._is_here([each.at]):
                hidden = why_hidden(rule, each.at.node)
                yield rule, f"found, but {hidden}: {each.message}" if hidden else f"reported: {each.message}"
                if each.fix is not None and (doubt := each.fix.doubt) is not None:
                    yield rule, f"its fix is unsafe: {doubt.message} ({self._place(doubt.at)})"
            elif self._is_here(label.at for label in each.related):
                yield rule, f"part of the finding at {self._place(each.at)}"
        for rule, each, other, node in judgement.superseded:
            if self._is_here([each.at]) and not (other is rule and self._span.contains(node)):
                yield rule, f"left to {other.code} at {self._place(Place(node, self._module))}, which has the same cure"
        reported = [rule for rule, each in judgement.reported if self._is_here([each.at])]
        for rule, silence in judgement.silences:
            if self._is_here(silence.places) and rule not in reported:
                yield rule, f"exempt ({silence.exemption.name}): {silence.exemption.reason}"

    def _runs(self) -> Iterator[Run]:
        by_run: dict[tuple[Root, object], list[tuple[Site, Value]]] = {}
        for each in self._facts.trace.observed:
            if each.context.root.counts:
                by_run.setdefault((each.context.root, each.context.frame), []).append((each.site, each.value))
        # Of many runs, those that led to a finding matter most.
        places = [each.at for _, each in self.judgement.reported if self._is_here([each.at])]
        deciding = {each.context.frame for each in places if isinstance(each, Site)}
        for observed in sorted(by_run.values(), key=lambda each: each[0][0].context.frame not in deciding):
            context = max((site.context for site, _ in observed), key=lambda each: len(list(each.loops())))
            described = dict.fromkeys(filter(None, (self._describe(*each) for each in observed)))
            facts = [f"grad is {self._grad(context)}", *self._loops(context), *list(described)[:_MOST_LINES]]
            yield Run(self._entry_point(observed[0][0]), facts)

    def _entry_point(self, site: Site) -> str:
        root, callers = site.context.root, list(site.call_path())[1:]
        if root.function is None:
            start = f"the top of {self._name_of(root.module.saved_in)}"
        else:
            receiver = getattr(root.frame.receiver if root.frame else None, "of", None)
            owner = receiver.definition if receiver else root.function.owner
            name = ".".join(each.name.name for each in (owner, root.function) if each)
            how = "which a framework calls" if root.hook else "with no caller in view"
            start = f"`{name}` ({self._place(Place(root.function.name, root.module))}), {how}"
        return start + "".join(f", through {self._place(each)}" for each in reversed(callers))

    def _grad(self, context: Context) -> str:
        is_doubtful = context.grad is Grad.ON and (context.root.callers_unknown or context.root.has_unseen_base)
        return "on, unless a caller or a base class out of view turns it off" if is_doubtful else _GRAD[context.grad]

    def _loops(self, context: Context) -> Iterator[str]:
        loops = [
            each for each in repeating(context) if each.repetition is not Repetition.ROOT or is_called_each_step(each)
        ]
        for loop in loops:
            place = self._place(Site(loop.node, loop.context))
            if loop.repetition is Repetition.HOOK:
                yield f"in the hook that is registered at {place}, which runs at every forward"
            else:
                yield f"in the loop at {place}: {self._facts.loops.kind(loop).value}"
        if not loops:
            yield "in no loop"

    def _describe(self, site: Site, value: Value) -> str | None:
        if isinstance(site.node, n.Literal | n.Slice | n.Template) or value.kind in _NO_DATA:
            return None
        call = (
            value.context.forward if value.context.forward and value.context.forward.node is site.node else value.call
        )
        called = self._describe_call(call) if call is not None and call.node is site.node else None
        if value.kind in (Kind.PLAIN, Kind.ARRAY):
            is_made_from_data = any(each.kind is not Kind.PLAIN for each in value.inputs)
            return f"{quoted(site, 'this value')}: no tensor, so it has no graph" if is_made_from_data else None
        facts = self._facts
        parts = [called, self._graph(value), _DEVICES.get(facts.devices.of(value))]
        if value in facts.escapes.differentiated and (facts.autograd.has_graph(value) or value.call is not None):
            parts.append("a backward pass reaches it")
        elif value in facts.escapes.maybe_differentiated:
            parts.append("it goes to code that may differentiate it")
        elif facts.autograd.has_graph(value) and facts.escapes.leaves_view(value):
            parts.append("it is returned, stored or handed to code out of view")
        text = "; ".join(filter(None, parts))
        return (
            None
            if text == _NOTHING_KNOWN and not isinstance(site.node, _NAMED)
            else f"{quoted(site, 'this value')}: {text}"
        )

    def _graph(self, value: Value) -> str:
        autograd = self._facts.autograd
        if autograd.has_graph(value):
            origin = next((each for each in nearby([value], autograd.parents) if each in autograd.sources), value)
            return f"has a graph, recorded at {self._place(forward_site(origin))}"
        behind = nearby([value], lambda each: () if each.link is Link.CUT else each.inputs)
        unresolved = (each for each in behind if each is not value and each.call and self._is_unresolved(each.call))
        if (cause := next(unresolved, None)) is not None:
            return (
                f"no graph is known, as {quoted(cause.site, 'the call')} at {self._place(cause.site)} was not resolved"
            )
        return _NOTHING_KNOWN

    def _is_unresolved(self, call: Call) -> bool:
        if call.skipped is not None or call.result is None:
            return call.skipped is not None
        return call.result.link is Link.APPLIED and self._facts.roles.of(call) is Kind.UNKNOWN

    def _describe_call(self, call: Call) -> str | None:
        if call.limit is not None:
            return f"not followed, at a limit: {call.limit}"
        if call.skipped is not None:
            return "not followed: the function is abstract, calls itself, or lies in another file and gets no tensor"
        if self._is_unresolved(call) and self._facts.roles.may_cut_graph(call):
            return "not taken for a model's forward: it is awaited, fails a test of its type, or may turn grad off"
        if self._is_unresolved(call):
            return "the call was not resolved, and nothing shows that it is a model's"
        if call.receiver is None or call.result is None or not (call.result.link is Link.APPLIED or call.followed):
            return None
        state = ", in eval mode" * (call.eval_call is not None) + ", frozen" * is_frozen(call.receiver, call.context)
        role = _ROLES.get(self._facts.roles.of(call))
        return role and f"a call of {role}{state}"

    def _is_here(self, places: Iterable[Site | Place]) -> bool:
        return any(
            each.module is self._module and self._span.start <= each.node.start < self._span.end for each in places
        )

    def _place(self, at: Site | Place) -> str:
        cell, line, _ = at.module.document.position(at.node.start)
        return f"{self._name_of(at.module.saved_in)}{f':cell {cell}' * (cell is not None)}:{line}"


def statement_on(module: Module, cell: int | None, line: int) -> n.Statement | None:
    lines = module.document.lines(cell)
    if not 0 < line <= len(lines) or not (code := lines[line - 1].lstrip()) or code.startswith("#"):
        return None
    around = module.tree.statements_around(module.document.offset(cell, line, len(lines[line - 1]) - len(code) + 1))
    return around[-1] if around else None
