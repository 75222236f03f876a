"""Each rule's manual page is true, complete and published."""

import re

import pytest
from support import IMPORTS, REPOSITORY

import memlint
from memlint.engine.catalogue import all_rules
from memlint.report import manual

STATIC_RULES = [each for each in all_rules().values() if not each.code.startswith("MEM9")]
each_rule = pytest.mark.parametrize("rule", STATIC_RULES, ids=lambda rule: rule.code)


def findings_under(heading, rule):
    code = re.search(rf"## {heading}\n\n```python\n(.*?)```", rule.page, re.DOTALL)[1]
    report = memlint.check_source(IMPORTS + code)
    assert not report.errors
    return report.findings


@each_rule
def test_the_example_is_reported(rule):
    own = [each for each in findings_under("Example", rule) if each.code == rule.code]
    assert own
    assert all(each.severity in rule.severity for each in own)
    assert any(each.fix for each in own) == rule.has_fix == ("## Fix" in rule.page)


@each_rule
def test_the_corrected_example_is_clean(rule):
    assert findings_under("Use instead", rule) == ()


@each_rule
def test_messages_are_one_plain_line(rule):
    for finding in findings_under("Example", rule):
        for text in (finding.message, finding.help, *(each.message for each in finding.related)):
            assert re.fullmatch(r"[^A-Z\n][^\n]*[^.]", text)
            assert text.count("`") % 2 == 0


def test_the_published_rules_are_current():
    """Regenerate with `memlint rule --all > docs/rules.md`."""
    assert (REPOSITORY / "docs/rules.md").read_text() == manual.all_pages(list(all_rules().values()))
