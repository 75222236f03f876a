"""Runs the rules on a file's analysis, and merges their verdicts: one finding for one cause."""

from __future__ import annotations

from dataclasses import dataclass, field

from memlint.analysis.driver import Analysis, is_unit_test
from memlint.analysis.project import Project
from memlint.engine import catalogue
from memlint.rulekit import Diagnostic, Facts, Rule, Silence
from memlint.source import nodes as n

_ONE_FOR_EACH_CALL = ("MEM203", "MEM204")
"""Other rules have at most one finding in a statement."""


@dataclass
class Judgement:
    facts: Facts
    reported: list[tuple[Rule, Diagnostic]] = field(default_factory=list)
    silences: list[tuple[Rule, Silence]] = field(default_factory=list)
    superseded: list[tuple[Rule, Diagnostic, Rule, n.Node]] = field(default_factory=list)
    """Each with the rule and the place of the finding that stands for it."""
    elsewhere: list[tuple[Rule, Diagnostic]] = field(default_factory=list)
    """They lie in other files, and are reported when those are checked."""


def judge(project: Project, watched: frozenset[n.Node] = frozenset()) -> Judgement:
    analysis, rules = Analysis(project, watched), catalogue.all_rules().values()
    while True:
        verdicts = {each.code: list(each.check(analysis.facts)) for each in rules if each.asks_callers}
        diagnostics = (each for found in verdicts.values() for each in found if isinstance(each, Diagnostic))
        if not analysis.follow_callers([(each.at.node, each.hangs_on) for each in diagnostics if each.hangs_on]):
            break
    judgement, candidates = Judgement(analysis.facts), list[tuple[Rule, Diagnostic]]()
    for rule in rules:
        found = verdicts[rule.code] if rule.asks_callers else list(rule.check(analysis.facts))
        silences = [each for each in found if isinstance(each, Silence)]
        vetoed = {each.places[0].node for each in silences if each.exemption.vetoes}
        judgement.silences += [(rule, each) for each in silences]
        for each in (each for each in found if isinstance(each, Diagnostic) and each.at.node not in vetoed):
            if each.at.module is not project.home:
                judgement.elsewhere.append((rule, each))
            elif not _is_in_a_unit_test(project, each.at.node):
                candidates.append((rule, each))
    _settle(judgement, candidates)
    return judgement


def _is_in_a_unit_test(project: Project, node: n.Node) -> bool:
    """A suite that can be run as a script leads into its tests."""
    function = project.home.scope_at(node).definition
    return isinstance(function, n.Function) and is_unit_test(project, function)


def _settle(judgement: Judgement, candidates: list[tuple[Rule, Diagnostic]]) -> None:
    """This comes before selection, so that hiding one code never reveals another."""
    module = judgement.facts.module
    distinct: dict[tuple[str, n.Node], tuple[Rule, Diagnostic]] = {}
    # By the code that is covered, and the top-level statement in which the region begins or None if it goes beyond.
    covers: dict[tuple[str, n.Node | None], list[tuple[n.Node, Rule, n.Node]]] = {}
    for rule, diagnostic in candidates:
        node = diagnostic.at.node
        if diagnostic.repeats is not None:
            judgement.superseded.append((rule, diagnostic, rule, diagnostic.repeats.node))
            continue
        top, *_ = around = module.tree.statements_around(node.start)
        statement = around[-1]
        distinct.setdefault((rule.code, node if rule.code in _ONE_FOR_EACH_CALL else statement), (rule, diagnostic))
        own = n.Node(statement.start, statement.header_end) if isinstance(statement, n.Compound) else statement
        region = diagnostic.covers or own
        for code in rule.comes_before:
            covers.setdefault((code, top if top.contains(region) else None), []).append((region, rule, node))
    for rule, diagnostic in distinct.values():
        node = diagnostic.at.node
        top = module.tree.statements_around(node.start)[0]
        regions = [*covers.get((rule.code, top), ()), *covers.get((rule.code, None), ())]
        if (cover := next((each for each in regions if each[0].contains(node)), None)) is None:
            judgement.reported.append((rule, diagnostic))
        else:
            judgement.superseded.append((rule, diagnostic, cover[1], cover[2]))
