"""`memlint run` measured steady growth that no static finding explains.

## Why it matters

Something keeps a tensor from every step. The finding sits on the line that retains it, and names the variable that
holds it. It is an error if the growth survives the end of an epoch or would fill the card, a note if it is bounded or
slight, and a warning otherwise.

## When it stays silent

The holder stops growing, or holds only the parts of one step. It grows by less than 2 KiB a step on the device, or
4 KiB on the host. It collects on the host for one epoch only, by less than 32 MiB in training or 512 MiB in evaluation.
`memlint check` never reports it.
"""

from __future__ import annotations

from memlint.rulekit import (
    Exemptions,
    Facts,
    Verdicts,
    rule,
)


@rule("MEM901", "measured-leak", "error, warning or note", Exemptions())
def check(facts: Facts) -> Verdicts:
    """Only a run can find it."""
    return iter(())
