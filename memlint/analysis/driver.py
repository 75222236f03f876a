"""Runs the entry points that bear on one file: its body, its functions, their subclasses and their callers."""

from __future__ import annotations

from collections.abc import Sequence

from memlint.analysis import hints
from memlint.analysis.callers import Callers
from memlint.analysis.classes import calls_on_self, is_abstract
from memlint.analysis.context import Context, Repetition
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.open_lifetimes import frames_that_a_program_settles
from memlint.analysis.facts.open_questions import (
    contexts_with_unknowns,
    definitions_that_workers_may_run,
    files_that_may_hold_tensors,
    functions_whose_users_matter,
    methods_called_through_their_class,
)
from memlint.analysis.interpreter import call_targets, instances, roots
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.module import Module
from memlint.analysis.programs import run_scripts_that_lead_to
from memlint.analysis.project import Project
from memlint.analysis.proof.proofs import Proofs
from memlint.analysis.unit_tests import TEST_FILE
from memlint.analysis.values import Closure, Instance
from memlint.source import nodes as n

MOST_CALLER_LEVELS = 3


class Analysis:
    def __init__(self, project: Project, watched: frozenset[n.Node] = frozenset()) -> None:
        self._m = m = Machine(project, watched)
        self._callers, self._proofs, self._levels = Callers(m), Proofs(project), 0
        roots.run_module(m, project.home)
        for function in _callers_first(project.home):
            is_due = function not in m.trace.reached and not is_unit_test(project, function)
            if is_due and (closure := roots.closure_of(m, function)) is not None:
                self._run_with_subclasses(closure)
        for definition in definitions_that_workers_may_run(m.trace, project.home):
            self._callers.run_users(definition)
        self.facts, roots_run = self._derive_facts(), len(m.trace.roots)
        for function in functions_whose_users_matter(self.facts):
            self._callers.run_importers(function)
        for method in methods_called_through_their_class(self.facts):
            self._callers.replace_by_users(method)
        for name in files_that_may_hold_tensors(self.facts):
            self._callers.run_savers(name)
        run_scripts_that_lead_to(m, frames_that_a_program_settles(self.facts))
        if len(m.trace.roots) > roots_run:
            self.facts = self._derive_facts()

    def follow_callers(self, doubts: Sequence[tuple[n.Node, Context]]) -> bool:
        """Runs the callers of the functions under which findings at these places arose. True if there are new facts."""
        home, callers, before = self._m.project.home, self._callers, self._state_of_roots()
        if self._levels > MOST_CALLER_LEVELS:
            return False
        settled = {node for node, each in doubts if callers.stands_firm(each.root)}
        contexts = [each for node, each in doubts if node not in settled or each.root.module is home]
        contexts += contexts_with_unknowns(self.facts)
        found = dict.fromkeys(each.root for each in contexts if any(one.module is home for one in each.frames()))
        in_doubt = [each for each in found if each.counts and each.function and each.hook is None]
        given_up = [each for each in in_doubt if callers.doubt_if_called_as_object(each)]
        fresh = [each for each in in_doubt if callers.is_new(each)]
        if not fresh and not given_up:
            return False
        self._levels += 1
        if self._levels <= MOST_CALLER_LEVELS:
            callers.replace(fresh)
            callers.settle_guesses()
        for root in fresh if self._levels > MOST_CALLER_LEVELS else ():
            callers.give_up_on(root)
        if self._state_of_roots() == before:
            return False
        self.facts = self._derive_facts()
        return True

    def _state_of_roots(self) -> list[tuple[bool, bool]]:
        return [(each.counts, each.callers_unknown) for each in self._m.trace.roots]

    def _derive_facts(self) -> Facts:
        roots.close_world(self._m)
        return Facts(self._m.project, self._m.trace, self._proofs)

    def _run_with_subclasses(self, closure: Closure) -> None:
        """A base class's loop or step runs again for each subclass with its own version of a method that it calls."""
        m, trace, receiver = self._m, self._m.trace, closure.receiver
        loops, backwards = len(trace.loops), len(trace.backwards)
        root = roots.run_function(m, closure)
        is_looping = any(each.repetition is Repetition.WRITTEN for each in trace.loops[loops:])
        is_repeated = is_looping or len(trace.backwards) > backwards
        if root is None or root.is_forward or not isinstance(receiver, Instance) or not (is_repeated or root.hook):
            return
        own = closure.function.name.name
        methods = {name for each in receiver.of.methods_reached_from(closure.function) for name in calls_on_self(each)}
        is_incomplete = any(_is_left_to_subclasses(receiver, each) for each in methods)
        for subclass in call_targets.subclasses_defining(m, receiver.of, methods, closure.function) if methods else ():
            if (found := subclass.find(own)) is not None and found[1] is closure.function:
                target = instances.typical_instance(m, subclass)
                roots.run_function(m, Closure(closure.function, closure.frame, closure.context, target))
                root.counts = root.counts and not is_incomplete


def is_unit_test(project: Project, function: n.Function) -> bool:
    """True if only a test runner leads to this function of the checked file. Its tiny models cost nothing."""
    home = project.home
    if function not in home.unit_test_code:
        return False
    stem, name = home.path.stem, (function.owner or function).name.name
    importers = project.index.files(name, lambda record: record.calls(name) and record.may_import(stem))
    others = (each for each in importers if each != home.path)
    return all(TEST_FILE.fullmatch(each.stem) and not project.index.record(each).calls("parse_args") for each in others)


def _is_left_to_subclasses(instance: Instance, method: str) -> bool:
    if (found := instance.of.find(method)) is None:
        return method == "forward"
    return isinstance(found[1], n.Function) and is_abstract(found[1])


def _callers_first(module: Module) -> list[n.Function]:
    """A function that one of its callers reaches need not be run on its own."""
    scopes = [each for each in module.scopes if isinstance(each.definition, n.Function)]
    mentioning: dict[str, list[n.Scope]] = {}
    for scope in scopes:
        for word in (scope.names - scope.bound) | scope.attributes:
            mentioning.setdefault(word, []).append(scope)
    ordered: list[n.Function] = []
    entered: set[n.Scope] = set()

    def visit(scope: n.Scope) -> None:
        if scope in entered or not isinstance(function := scope.definition, n.Function):
            return
        entered.add(scope)
        name = (function.owner if function.owner and function.name.name == "__init__" else function).name.name
        # Each list is gone through once, however many methods have that name.
        for caller in filter(
            None, [scope.parent, *(() if hints.is_special_method(name) else mentioning.pop(name, ()))]
        ):
            visit(caller)
        ordered.append(function)

    for scope in scopes:
        visit(scope)
    return [each for each in ordered if each.name.name != "<lambda>"]
