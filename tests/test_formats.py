"""The machine-readable formats, each against what its specification requires."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from lsprotocol import converters, types
from support import CLEAN, LEAKY, run_cli, write

AWKWARD = "a b,c%é.py"


@pytest.fixture
def output(project):
    twice = LEAKY.replace("total += loss", "'😀'; total += loss\n        total += loss")
    write(project, {AWKWARD: twice, "clean.py": CLEAN, "broken.py": "def (\n"})
    return lambda name: run_cli("check", "--output-format", name).out


def test_sarif(output):
    (run,) = json.loads(output("sarif"))["runs"]
    result = run["results"][0]
    place = result["locations"][0]["physicalLocation"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "MEM101"
    assert (place["artifactLocation"]["uri"], place["region"]["startColumn"]) == ("a%20b%2Cc%25%C3%A9.py", 14)
    assert run["columnKind"] == "unicodeCodePoints"
    assert result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"]["text"].startswith(".")
    assert len(run["invocations"][0]["toolExecutionNotifications"]) == 1


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="set SARIF_SCHEMA to a copy of OASIS's 2.1.0 schema")
def test_sarif_against_the_schema(output):
    jsonschema.validate(json.loads(output("sarif")), json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text()))


def test_github(output):
    lines = output("github").splitlines()
    assert all(re.fullmatch(r"::(warning|error) (\w+=[^:,]+,?)+::.+", each) for each in lines) and len(lines) == 3
    assert "file=a b%2Cc%25é.py,line=10,endLine=10,col=14" in lines[0] and "%0Ahelp: " in lines[0]


def test_gitlab(output):
    entries = json.loads(output("gitlab"))
    assert len({each["fingerprint"] for each in entries}) == 3
    assert [each["severity"] for each in entries] == ["major", "major", "blocker"]
    assert entries[0]["location"] == {"path": AWKWARD, "lines": {"begin": 10}} and entries[0]["check_name"] == "MEM101"


def test_lsp(output):
    published = converters.get_converter().structure(json.loads(output("lsp")), list[types.PublishDiagnosticsParams])
    assert [len(each.diagnostics) for each in published] == [2, 1, 0]
    assert published[0].diagnostics[0].range.start == types.Position(9, 14)
