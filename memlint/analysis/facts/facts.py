"""Everything that is known about one file. Each kind of fact is derived when a rule first asks for it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from memlint.analysis.events import Backward, Insert, Touch, Trace
from memlint.analysis.facts import kept_graphs
from memlint.analysis.facts.dataflow import Dataflow, counted
from memlint.analysis.facts.grad_needs import GradNeeds
from memlint.analysis.facts.host_only import HostOnly
from memlint.analysis.project import Project
from memlint.analysis.proof.proofs import Proofs
from memlint.models import torch_names


class Facts(Dataflow):
    def __init__(self, project: Project, trace: Trace, proofs: Proofs) -> None:
        super().__init__(project, trace)
        self.proofs = proofs
        self.grad_needs = GradNeeds(self)
        self.host_only = HostOnly(self)

    @cached_property
    def kept_graphs(self) -> list[kept_graphs.KeptGraph]:
        return list(kept_graphs.find(self))

    @cached_property
    def backwards(self) -> list[Backward]:
        return counted(self.trace.backwards)

    @cached_property
    def inserts(self) -> list[Insert]:
        return counted(self.trace.inserts)

    @cached_property
    def attribute_writes(self) -> list[Insert]:
        return counted(self.trace.attribute_writes)

    @cached_property
    def grad_requests(self) -> list[Touch]:
        return counted(self.trace.grad_requests)

    @cached_property
    def files_that_ran(self) -> set[Path]:
        return {frames[0].module.path for frames in self.trace.frames.values()}

    @cached_property
    def is_graph_learning(self) -> bool:
        """Graph networks see all their data at once."""
        has_edges = any(scope.attributes & {"adj", "edge_index"} for scope in self.module.scopes)
        return has_edges or not torch_names.GRAPH_LIBRARIES.isdisjoint(self.module.imported_packages)
