"""The named reasons for which a rule stays silent about something that it has looked at."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from memlint.analysis.context import Site
from memlint.analysis.facts.facts import Facts
from memlint.analysis.module import Place

Candidate = TypeVar("Candidate")
Test = Callable[[Facts, Candidate], object]


@dataclass(frozen=True)
class Exemption:
    name: str
    reason: str
    """For the user: the manual and `--explain` print it."""
    applies: Test[Any]
    vetoes: bool
    """If it applies for one caller, the place is not reported for any."""


@dataclass(frozen=True)
class Silence:
    exemption: Exemption
    places: tuple[Site | Place, ...]
    """The first is where the finding would have been."""


class Exemptions(Generic[Candidate]):
    """Of one rule. The first that applies is the one that is named."""

    def __init__(self, *shared: Exemptions[Candidate]) -> None:
        self._shared = shared
        self._own: list[Exemption] = []

    def __iter__(self) -> Iterator[Exemption]:
        yield from (each for group in self._shared for each in group)
        yield from self._own

    def __call__(self, facts: Facts, candidate: Candidate, *places: Site | Place) -> Silence | None:
        return next((Silence(each, places) for each in self if each.applies(facts, candidate)), None)

    def when(self, name: str, reason: str, *, vetoes: bool = False) -> Callable[[Test[Candidate]], Test[Candidate]]:
        def declare(test: Test[Candidate]) -> Test[Candidate]:
            self._own.append(Exemption(name, reason, test, vetoes))
            return test

        return declare
