"""The rules' manual pages."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from memlint.rulekit import Rule


def listing(rules: Iterable[Rule]) -> str:
    return "".join(
        f"{each.code}  {each.name:<25} {each.severity}{' (has a fix)' * each.has_fix}\n        {each.summary}\n"
        for each in rules
    )


def page(rule: Rule) -> str:
    text, heading, fix = rule.page.partition("\n\n## Fix")
    items = (textwrap.fill(f"- `{each.name}`: {each.reason}.", 120, subsequent_indent="  ") for each in rule.exemptions)
    if exemptions := "\n".join(items):
        text += f"\n\nThese exemptions are named by `check --explain`:\n\n{exemptions}"
    return f"# {rule.code} {rule.name}\n\nSeverity: {rule.severity}.\n\n{text}{heading}{fix}\n"


def all_pages(rules: list[Rule]) -> str:
    """The text of `docs/rules.md`."""
    rows = [
        f"| [{each.code}](#{each.code.lower()}-{each.name}) | {each.name} | {each.severity} | {'yes' * each.has_fix} |"
        for each in rules
    ]
    pages = [f"#{page(each)}".replace("\n## ", "\n### ") for each in rules]
    return "\n".join([_INTRODUCTION, "| Code | Name | Severity | Fix |", "|---|---|---|---|", *rows, "", *pages])


_INTRODUCTION = """# Rules

<!-- Generated from the rules' docstrings: memlint rule --all > docs/rules.md -->

| Severity | Meaning |
|---|---|
| error | Sure and costly: activations pile up step after step, or the code does not do what it says |
| warning | Worth changing in nearly every program that has it |
| note | Often harmless or deliberate. Printed, but it does not fail a run by default |

All rules are on by default. A statement gets one finding for one cause: MEM103 and MEM106 come before MEM101 and
MEM102, MEM202 and MEM204 before MEM201, and MEM102, MEM301 and MEM402 before MEM401. Hiding one code never reveals
another. The examples leave out their imports.
"""
