"""Everything that is known about one file. Each kind of fact is derived when a rule first asks for it."""

from __future__ import annotations

import re
from functools import cached_property

from memlint.analysis.context import Context, Grad, Site
from memlint.analysis.events import Backward, Call, Trace
from memlint.analysis.facts import backwards, forwards, growth, piles, volatile
from memlint.analysis.facts.devices import Devices
from memlint.analysis.facts.fates import Fates
from memlint.analysis.facts.grad_needs import GradNeeds
from memlint.analysis.facts.graphs import Graphs
from memlint.analysis.facts.roles import Roles
from memlint.analysis.facts.sizes import Sizes
from memlint.analysis.facts.steps import Steps
from memlint.analysis.facts.written import Written
from memlint.analysis.project import Project
from memlint.analysis.proof.proofs import Proofs
from memlint.analysis.unit_tests import TEST_FILE
from memlint.analysis.values import literal
from memlint.knowledge import data, libraries
from memlint.source import nodes as n


class Facts:
    def __init__(self, project: Project, trace: Trace) -> None:
        self.project = project
        self.module = project.home
        self.trace = trace
        roles = Roles(project)
        self.graphs = Graphs(trace, roles)
        self.fates = Fates(trace, roles)
        self.steps = Steps(trace, roles)
        self.sizes = Sizes(trace, roles)
        self.devices = Devices(trace)
        self.written = Written(project, trace)
        self._grad_needs = GradNeeds(self)

    @cached_property
    def proofs(self) -> Proofs:
        return Proofs(self.project)

    @cached_property
    def growths(self) -> list[growth.Growth]:
        return growth.find(self)

    @cached_property
    def idle_forwards(self) -> list[forwards.IdleForward]:
        return forwards.find(self)

    @cached_property
    def last_backwards(self) -> list[Backward]:
        return backwards.last_retaining(self)

    @cached_property
    def device_piles(self) -> list[piles.Pile]:
        return list(piles.find(self))

    def is_always_without_grad(self, variable: n.Call) -> bool:
        modes = {each.context.grad for each in self.calls(libraries.VARIABLE) if each.node is variable}
        return modes == {Grad.OFF}

    def may_be_volatile_with_grad(self, variable: n.Call) -> bool:
        calls = [each for each in self.calls(libraries.VARIABLE) if each.node is variable]
        calls = [
            each for each in calls if each.context.grad is Grad.ON and literal(each.keywords.get("volatile")) is True
        ]
        return any(volatile.is_relied_on(self, each) for each in calls)

    def calls(self, *names: str) -> list[Call]:
        """The calls of these library functions that were reached."""
        found = [
            call
            for name in dict.fromkeys(each.rpartition(".")[2] for each in names)
            for call in self.trace.calls.get(name, ())
        ]
        return [each for each in found if each.name in names and each.context.root.counts]

    def method_calls(self, *names: str) -> list[Call]:
        """The same, for methods of objects that are not the project's."""
        found = [call for name in names for call in self.trace.calls.get(name, ())]
        return [each for each in found if each.method and each.context.root.counts]

    def needs_grad(self, region: n.Node) -> bool:
        """Turning grad off in this stretch of the file could stop a gradient."""
        return self._grad_needs.lie_in(region)

    @cached_property
    def scopes_with_unreached_backward(self) -> set[n.Scope]:
        reached = {each.node for each in self.trace.backwards}
        scopes = [each for each in self.module.scopes if "backward" in each.attributes]
        return {
            each
            for each in scopes
            if any(n.last_name(call) == "backward" and call not in reached for call in each.calls)
        }

    @cached_property
    def nodes_that_train(self) -> set[n.Node]:
        """The calls that lead, for some caller, to a forward that is differentiated."""
        return {each.node for each in self.sites_that_train}

    @cached_property
    def sites_that_train(self) -> set[Site]:
        used = [each for each in self.graphs.sources if each in self.fates.differentiated]
        return {site for each in used for site in each.site.call_path()}

    @property
    def is_graph_learning(self) -> bool:
        """Graph networks see all their data at once."""
        has_edges = any(scope.attributes & {"adj", "edge_index"} for scope in self.module.scopes)
        return has_edges or not data.GRAPH_LIBRARIES.isdisjoint(self.module.imported_packages)

    def is_unit_test(self, context: Context) -> bool:
        """Only a test runner gets here."""
        root = context.root
        if root.function is None or root.function not in root.module.unit_test_code:
            return False
        stem, name = root.module.path.stem, (root.function.owner or root.function).name.name
        importers = self.project.search(stem, rf"(?m)^[ \t]*(?:from|import) [^\n]*\b{re.escape(stem)}\b")
        scripts = [each for each in importers if each != root.module.path and not TEST_FILE.fullmatch(each.stem)]
        return not any(re.search(rf"\b{name}\(", self.project.text(each)) for each in scripts)
