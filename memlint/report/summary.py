"""The closing lines of a check."""

from __future__ import annotations

from collections import Counter

from memlint.findings import SEVERITIES, Report
from memlint.report.terminal import counted


def summary(report: Report, *, fixed: int = 0, known: int = 0) -> str:
    if not report.files_checked and not report.errors:
        return "No Python files or notebooks to check."
    levels = Counter(each.severity for each in report.findings)
    found = ", ".join(counted(levels[each], each) for each in SEVERITIES if levels[each]) or "no findings"
    extras = [f"{fixed:,} fixed"] * bool(fixed) + [f"{known:,} in the baseline"] * bool(known)
    if report.errors:
        extras.append(f"{counted(len({each.path for each in report.errors}), 'file')} could not be checked in full")
    lines = [f"Checked {counted(report.files_checked, 'file')}: {'; '.join([found, *extras])}."]
    fixes = Counter(each.fix.applicability for each in report.findings if each.fix)
    offers = [f"`--fix` mends {fixes['safe']:,}"] * bool(fixes["safe"])
    if fixes["unsafe"]:
        offers.append(f"`--fix --unsafe-fixes` mends {fixes['unsafe']:,}{' more' * bool(offers)}")
    return "\n".join([*lines, f"{'; '.join(offers)}. `--diff` shows the changes first."] if offers else lines)
