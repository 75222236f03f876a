"""The questions that fixes ask."""

from __future__ import annotations

from memlint.analysis.module import Place
from memlint.analysis.project import Project
from memlint.analysis.proof import changes
from memlint.analysis.proof.origins import Origins
from memlint.analysis.proof.ownership import Ownership
from memlint.analysis.proof.program import NotProved, Program
from memlint.analysis.proof.tensors import Tensors
from memlint.analysis.proof.uses import Outcome, Uses, Verdict
from memlint.source import nodes as n


class Proofs:
    def __init__(self, project: Project) -> None:
        self.program = Program(project)
        self._origins = Origins(self.program)
        self.tensors = Tensors(self._origins)
        self.ownership = Ownership(self._origins, self.tensors, Uses(self._origins, self.tensors, changes.SHARED))
        self._detached = Uses(self._origins, self.tensors, changes.DETACHED)
        self._as_number: dict[n.Node | None, Uses] = {}

    def is_library(self, place: Place, name: str) -> bool:
        try:
            return self._origins.library_name(place) == name
        except NotProved:
            return False

    def needs_graph(self, value: Place) -> bool:
        """Some later use may differentiate it."""
        return self._detached.of_value(value).outcome is Outcome.BROKEN

    def detaching(self, term: Place, *, is_stored: bool) -> Verdict:
        """What `.detach()` on the expression does to the rest of the program."""
        verdict = self._detached.of_value(term)
        if verdict.outcome is Outcome.RETURNED and self.tensors.is_backpropagated(term):
            verdict = Verdict(Outcome.UNCHANGED)  # its graph is spent, so no caller can have a use for it
        if verdict.outcome is Outcome.UNCHANGED:
            is_settled = not is_stored or self.ownership.stays_as_it_is(term, in_value=False)
            return verdict if is_settled and self.tensors.is_tensor(term) else Verdict(Outcome.UNKNOWN, term)
        return verdict

    def number_will_do(self, term: Place, *, is_stored: bool) -> bool:
        """For a tensor that may be detached: `.item()` does no more than change how results are shown."""
        if not self.tensors.is_scalar(term) or term.module.document.matches(r"""["']meta["']"""):
            return False
        if is_stored and not self.ownership.stays_as_it_is(term, in_value=True):
            return False
        loop = term.module.variables.loop_around(term.node)
        if is_stored or loop not in self._as_number:
            self._as_number[loop] = Uses(self._origins, self.tensors, changes.NUMBER, term)
        return self._as_number[loop].of_value(term).outcome is Outcome.UNCHANGED
