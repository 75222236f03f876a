"""The questions that fixes ask."""

from __future__ import annotations

from memlint.analysis.module import Place
from memlint.analysis.project import Project
from memlint.analysis.proof import changes
from memlint.analysis.proof.assumptions import Assumption
from memlint.analysis.proof.flows import Follower, Outcome, Verdict
from memlint.analysis.proof.origins import Origins
from memlint.analysis.proof.ownership import Ownership
from memlint.analysis.proof.program import NotProved, Program
from memlint.analysis.proof.tensors import Tensors
from memlint.analysis.proof.uses import Uses
from memlint.source import nodes as n


class Proofs:
    def __init__(self, project: Project) -> None:
        self.program = Program(project)
        self._origins = Origins(self.program)
        self.tensors = Tensors(self._origins)
        self.ownership = Ownership(
            self._origins, self.tensors, Uses(Follower(self._origins, self.tensors, changes.SHARED))
        )
        self._detached = Uses(Follower(self._origins, self.tensors, changes.DETACHED))

    def is_library(self, place: Place, name: str) -> bool:
        return self._origins.library_name(place) == name

    def detaching(self, term: Place, *, is_stored: bool) -> Verdict:
        """What `.detach()` on the expression does to the rest of the program."""
        verdict = self._detached.of_value(term)
        if verdict.outcome is Outcome.RETURNED and self.tensors.is_backpropagated(term):
            verdict = Verdict(Outcome.UNCHANGED)  # its graph is spent, so no caller can have a use for it
        if verdict.outcome is Outcome.UNCHANGED:
            is_settled = not is_stored or self.ownership.keeps_its_form(term)
            return verdict if is_settled and self.tensors.is_tensor(term) else Verdict(Outcome.UNKNOWN, term)
        return verdict

    def number_will_do(self, term: Place, *, is_stored: bool) -> bool:
        """For a tensor that may be detached: `.item()` does no more than change how results are shown."""
        if not self.tensors.is_scalar(term) or not Assumption.TENSORS_HAVE_VALUES.holds_in(term.module):
            return False
        if is_stored and not self.ownership.keeps_its_value(term):
            return False
        as_number = Uses(Follower(self._origins, self.tensors, changes.NUMBER, term))
        return self._is_run_plainly(term) and as_number.of_value(term).outcome is Outcome.UNCHANGED

    def _is_run_plainly(self, term: Place) -> bool:
        """Its function is not scripted, mapped or otherwise wrapped, where a tensor may have no value to read."""
        functions = [each for each in term.module.variables.ancestors(term.node) if isinstance(each, n.Function)]
        try:
            for function in functions[:1]:
                self._origins.call_sites(Place(function, term.module))
        except NotProved:
            return False
        return True
