"""All that a rule imports: its declaration and verdicts here, and the analysis's vocabulary from `rulekit.terms`."""

from memlint.analysis.facts.facts import Facts
from memlint.analysis.module import Place
from memlint.rulekit.diagnostic import Diagnostic, Edit, Fix, Label, Severity, quoted
from memlint.rulekit.exemptions import Exemptions, Silence
from memlint.rulekit.rule import Rule, Verdicts, rule

__all__ = [
    "Diagnostic",
    "Edit",
    "Exemptions",
    "Facts",
    "Fix",
    "Label",
    "Place",
    "Rule",
    "Severity",
    "Silence",
    "Verdicts",
    "quoted",
    "rule",
]
