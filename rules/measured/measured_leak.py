"""`memlint run` measured steady growth that no static finding explains.

## Why it matters

Something keeps a tensor from every step. The finding sits on the line that retains it, and names the variable that
holds it. It is an error if the growth survives the end of an epoch or would fill the card, a note if it is bounded or
slight, and a warning otherwise.

## When it stays silent

The holder stops growing, or holds only the parts of one step. It grows by less than 2 KiB a step on the device, or
4 KiB on the host. It collects on the host for one epoch only, during evaluation or by less than 32 MiB. `memlint check`
never reports it.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.rulekit import Diagnostic, rule


@rule("MEM901", "measured-leak", "error, warning or note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    """Only a run can find it."""
    return iter(())
