"""Everything that is known about one file. Each kind of fact is derived when a rule first asks for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from memlint.analysis.events import Backward, Call, Insert, Touch, Trace
from memlint.analysis.facts import kept_graphs
from memlint.analysis.facts.dataflow import Dataflow, counted
from memlint.analysis.facts.grad_needs import GradNeeds
from memlint.analysis.ops import Op
from memlint.analysis.project import Project
from memlint.analysis.proof.proofs import Proofs
from memlint.analysis.values import identities
from memlint.models import torch_names

_DEVICE_WORD = r"(?i)cuda|gpu|device|accelerat|fabric|lightning|trainer|deepspeed|parallel|\.to\("


class Facts(Dataflow):
    def __init__(self, project: Project, trace: Trace, proofs: Proofs) -> None:
        super().__init__(project, trace)
        self.proofs = proofs
        self.grad_needs = GradNeeds(self)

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

    def stays_on_the_host(self, forwards: Sequence[Call]) -> bool:
        """Their models are built in view, and none of the code that ran could move anything to an accelerator."""
        models = [one for each in forwards if each.receiver for one in identities(each.receiver)]
        is_built_in_view = all(each.call is not None and each.op in (Op.LIBRARY, Op.INSTANCE) for each in models)
        return bool(models) and is_built_in_view and not self._may_name_a_device

    @cached_property
    def _may_name_a_device(self) -> bool:
        modules = {each.module for each in self.trace.roots} | {each[0].module for each in self.trace.frames.values()}
        return any(each.document.matches(_DEVICE_WORD) for each in modules)

    @cached_property
    def is_graph_learning(self) -> bool:
        """Graph networks see all their data at once."""
        has_edges = any(scope.attributes & {"adj", "edge_index"} for scope in self.module.scopes)
        return has_edges or not torch_names.GRAPH_LIBRARIES.isdisjoint(self.module.imported_packages)
