"""The closing lines of a check."""

from __future__ import annotations

from collections import Counter

from memlint.findings import SEVERITIES, Report
from memlint.report.terminal import counted, location, printable

_GAPS = {
    "git": "Files that git tracks may have been skipped",
    "context": "Findings may be missing, as the checked code uses {} that could not be parsed",
    "limit": "Findings may be missing, as a limit on work cut the analysis of {} short",
}
_MOST_GAPS_SHOWN = 5


def summary(report: Report, *, fixed: int = 0, known: int = 0) -> str:
    if not report.files_checked and not report.errors:
        return "\n".join(["No Python files or notebooks to check.", *gap_lines(report)])
    levels = Counter(each.severity for each in report.findings)
    found = ", ".join(counted(levels[each], each) for each in SEVERITIES if levels[each]) or "no findings"
    extras = [f"{fixed:,} fixed"] * bool(fixed) + [f"{known:,} in the baseline"] * bool(known)
    if report.errors:
        extras.append(f"{counted(len({each.path for each in report.errors}), 'file')} could not be checked in full")
    lines = [f"Checked {counted(report.files_checked, 'file')}: {'; '.join([found, *extras])}."]
    lines += gap_lines(report)
    fixes = Counter(each.fix.applicability for each in report.findings if each.fix)
    offers = [f"`--fix` mends {fixes['safe']:,}"] * bool(fixes["safe"])
    if fixes["unsafe"]:
        offers.append(f"`--fix --unsafe-fixes` mends {fixes['unsafe']:,}{' more' * bool(offers)}")
    return "\n".join([*lines, f"{'; '.join(offers)}. `--diff` shows the changes first."] if offers else lines)


def gap_lines(report: Report) -> list[str]:
    lines = []
    for kind, heading in _GAPS.items():
        gaps = [each for each in report.gaps if each.kind == kind]
        heading = heading.format(counted(len({each.path for each in gaps}), "file"))
        places = [f"{location(each)}: {printable(each.message)}" for each in gaps[:_MOST_GAPS_SHOWN]]
        if len(gaps) > _MOST_GAPS_SHOWN:
            lines.append(f"{heading}. `--output-format json` lists the places.")
        elif gaps:
            lines += [f"{heading}:", *(f"  {each}" for each in places)]
    return lines
