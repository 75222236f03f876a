"""Analyses one file: runs its body, then its functions, then the callers on which a finding hangs."""

from __future__ import annotations

from memlint.analysis import relevance
from memlint.analysis.callers import Callers
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.questions import loaders_in_doubt, roots_in_doubt
from memlint.analysis.interpreter import roots
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.project import Project
from memlint.source import nodes as n

MOST_CALLER_LEVELS = 3


def analyse(project: Project) -> Facts:
    scopes = relevance.scopes_to_run(project.home)
    m = Machine(project)
    for scope in scopes:
        function = scope.definition
        if not isinstance(function, n.Function):
            roots.run_module(m, project.home)
        elif function not in m.trace.reached and (closure := roots.closure_of(m, function)) is not None:
            roots.run_function(m, closure)
    callers = Callers(m)
    for definition in loaders_in_doubt(m.trace, project.home):
        callers.run_users(definition)
    for level in range(MOST_CALLER_LEVELS + 1):
        roots.close_world(m)
        facts = Facts(project, m.trace)
        in_doubt = roots_in_doubt(facts)
        given_up = [each for each in in_doubt if callers.doubt_if_called_as_object(each)]
        doubtful = [each for each in in_doubt if callers.is_new(each)]
        if not doubtful and not given_up:
            return facts
        if level < MOST_CALLER_LEVELS:
            callers.replace(doubtful)
            callers.settle_guesses()
    for root in doubtful:
        callers.give_up_on(root)
    return Facts(project, m.trace)
