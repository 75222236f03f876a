"""The declaration of a rule."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memlint.rulekit.diagnostic import Diagnostic

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts

Check = Callable[["Facts"], Iterable[Diagnostic]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: str
    """In words, for the manual."""
    page: str
    check: Check
    has_fix: bool = False
    comes_before: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())


def rule(
    code: str, name: str, severity: str, *, has_fix: bool = False, comes_before: tuple[str, ...] = ()
) -> Callable[[Check], Rule]:
    """The docstring of the rule's file is its manual page."""

    def declare(check: Check) -> Rule:
        page = (sys.modules[check.__module__].__doc__ or "").strip()
        return Rule(code, name, severity, page, check, has_fix, comes_before)

    return declare
