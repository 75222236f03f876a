"""What a rule is made of: its declaration, what it reports, and the edits that it can offer."""

from memlint.analysis.module import Place
from memlint.rulekit.diagnostic import Diagnostic, Edit, Fix, Label, Severity, quoted
from memlint.rulekit.rule import Rule, rule

__all__ = ["Diagnostic", "Edit", "Fix", "Label", "Place", "Rule", "Severity", "quoted", "rule"]
