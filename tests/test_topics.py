"""The programs in `topics/` have the findings that are marked, and are silent for the reasons that are named."""

from pathlib import Path

import pytest
from support import write
from topic_programs import FINDING, MARKS, PROGRAMS, SILENCE

from memlint.engine.catalogue import all_rules
from memlint.engine.config import Configuration, Overrides
from memlint.engine.session import Session

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)


def checked(folder, program):
    write(folder, {"pyproject.toml": "", **{name: MARKS.sub("", text) for name, text in program.files.items()}})
    session = Session(Configuration(Overrides()))
    session.check_paths([folder])
    assert not session.report().errors
    found = {
        (Path(each.path).relative_to(folder).as_posix(), each.line, each.code): each.severity
        for findings in session.visible().values()
        for each in findings
    }
    expected = {(name, line, code): severity for name, line, code, severity in program.marks(FINDING)}
    assert sorted(found) == sorted(expected)
    assert {key: found[key] for key, each in expected.items() if each} == {k: v for k, v in expected.items() if v}
    return session


@each_program
def test_findings_and_reasons(tmp_path, program):
    session = checked(tmp_path, program)
    for name, line, code, exemption, fact in program.marks(SILENCE):
        explanation = session.explain(tmp_path / name, None, line)
        if exemption:
            assert (code, exemption) in explanation.exemptions
        else:
            facts = [each for run in explanation.runs for each in (run.entry_point, *run.facts)]
            assert fact.strip() in "\n".join(facts or ["not reached"])


@each_program
def test_each_silence_has_a_twin_that_fires(tmp_path, program):
    silent = {code for _, _, code, *_ in program.marks(SILENCE)}
    assert silent or program.marks(FINDING), "a program asserts a finding, or names why there is none"
    for number, twin in enumerate(program.twins):
        checked(tmp_path / str(number), twin)
    counts = [[code for _, _, code, _ in each.marks(FINDING)] for each in (program, *program.twins)]
    assert {code for code in silent if any(each.count(code) > counts[0].count(code) for each in counts[1:])} == silent


def test_each_exemption_is_shown_by_a_program():
    shown = {(code, name) for program in PROGRAMS for _, _, code, name, _ in program.marks(SILENCE)}
    owners = {}
    for rule in all_rules().values():
        for exemption in rule.exemptions:
            owners.setdefault(exemption, []).append((rule.code, exemption.name))
    assert [names[0] for names in owners.values() if shown.isdisjoint(names)] == []
