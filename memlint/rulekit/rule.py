"""The declaration of a rule."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from memlint.analysis.facts.facts import Facts
from memlint.rulekit.diagnostic import Diagnostic
from memlint.rulekit.exemptions import Exemptions, Silence

Verdicts = Iterator[Diagnostic | Silence]
Check = Callable[[Facts], Verdicts]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: str
    """In words, for the manual."""
    page: str
    check: Check
    exemptions: Exemptions[Any]
    has_fix: bool = False
    comes_before: tuple[str, ...] = ()
    asks_callers: bool = False
    """Its diagnostics may set `hangs_on`."""

    @property
    def summary(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())


def rule(
    code: str,
    name: str,
    severity: str,
    exemptions: Exemptions[Any],
    *,
    has_fix: bool = False,
    comes_before: tuple[str, ...] = (),
    asks_callers: bool = False,
) -> Callable[[Check], Rule]:
    """The docstring of the rule's file is its manual page."""

    def declare(check: Check) -> Rule:
        page = (sys.modules[check.__module__].__doc__ or "").strip()
        return Rule(code, name, severity, page, check, exemptions, has_fix, comes_before, asks_callers)

    return declare
