"""The labelled programs: `# expect:` marks a statement that must be reported, and `# allow:` one that may be."""

import ast

import pytest
from support import CASES, MARKER, files_of, with_locals_renamed, write

import memlint


def statement_lines(text, line):
    spans = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.stmt):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            last = max(node.lineno, node.body[0].lineno - 1) if hasattr(node, "body") else node.end_lineno
            spans.append(range(first, last + 1))
    return min((each for each in spans if line in each), key=len, default=[line])


def marks_in(files):
    return [
        (kind, name.strip(), path, statement_lines(text, number))
        for path, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        for kind, names in MARKER.findall(line)
        for name in names.split(",")
    ]


@pytest.mark.parametrize("rename", [lambda text, callers: text, with_locals_renamed], ids=["as-written", "renamed"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_findings_match_the_labels(project, case, rename):
    files = files_of(case)
    marks = marks_in(files)
    callers = "".join(files.values()) if len(files) > 1 else ""
    write(project, {path: rename(MARKER.sub("", text), callers) for path, text in files.items()})

    report = memlint.check(".")

    matched = {
        each: [mark for mark in marks if mark[1:3] == (each.name, each.path) and each.line in mark[3]]
        for each in report.findings
    }
    assert not report.errors
    assert [(each.name, each.line) for each, hits in matched.items() if not hits] == []
    hit = [mark for hits in matched.values() for mark in hits]
    allowed_instead = {mark[1] for mark in hit if mark[0] == "allow"}
    assert [mark for mark in marks if mark[0] == "expect" and mark not in hit and mark[1] not in allowed_instead] == []


@pytest.mark.parametrize("case", [each for each in CASES if each.is_dir()], ids=lambda case: case.stem)
def test_a_file_named_alone_gets_the_findings_that_it_gets_through_its_folder(project, case):
    files = files_of(case)
    write(project, files)
    assert [each for path in files for each in memlint.check(path).findings] == list(memlint.check(".").findings)
