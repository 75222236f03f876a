"""The text of `check --explain`."""

from __future__ import annotations

from memlint.engine import catalogue
from memlint.engine.explaining import Explanation
from memlint.report.terminal import counted, printable


def render(heading: str, explanation: Explanation) -> str:
    lines, rules = [heading, ""], catalogue.all_rules()
    for code, verdicts in sorted(explanation.verdicts.items()):
        lines += [f"{code} {rules[code].name}", *(f"  {each}" for each in verdicts)]
    subject = "No other rule" if explanation.verdicts else "No rule"
    lines.append(f"{subject} found what it looks for here; `memlint rule CODE` says what that is.")
    for run in explanation.runs:
        lines += ["", f"Reached from {run.entry_point}", *(f"  {each}" for each in run.facts)]
    if explanation.more_runs:
        lines += ["", f"It was reached in {counted(explanation.more_runs, 'more way')}."]
    if explanation.is_unit_test:
        lines += ["", "It lies in a unit test, and those are not run."]
    elif not explanation.runs:
        lines += ["", "No run evaluated anything here: it only defines, or no caller in view takes its branch."]
    if explanation.limits:
        lines += ["", "Limits reached in this file", *(f"  {each}" for each in explanation.limits)]
    return "".join(f"{printable(each)}\n" for each in lines)
