"""`check --explain`. `topics/` has the facts and exemptions that it names."""

import json

import pytest
from support import CLEAN, LEAKY, run_cli, write


def explain(place, *options):
    done = run_cli("check", "--explain", place, *options)
    assert done.returncode == 0, done.err
    return done.out


def test_a_finding_is_explained_by_its_values_and_its_loop(project):
    write(project, {"job.py": LEAKY})
    assert explain("job.py:10:9") == (
        "job.py:10:9: total += loss\n\n"
        "MEM101 accumulated-graph\n"
        "  reported: `total` keeps the graph of every step: `backward()` frees its tensors, but its nodes pile up in "
        "host memory\n"
        "No other rule found what it looks for here; `memlint rule CODE` says what that is.\n\n"
        "Reached from `train` (job.py:4), with no caller in view\n"
        "  grad is on\n"
        "  in the loop at job.py:6: training steps: each pass calls `backward`, an optimizer's `step` or `zero_grad`\n"
        "  `loss`: has a graph, recorded at job.py:7; a backward pass reaches it\n"
    )
    assert "MEM101 accumulated-graph\n  part of the finding at job.py:10" in explain("job.py:7")


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        (CLEAN, 10, "`loss.item()`: no tensor, so it has no graph"),
        (LEAKY.replace("+= loss", "+= loss  # memlint: ignore[MEM101]"), 10, "found, but a comment hides it"),
        (LEAKY.replace("+= loss", "+= tool.score(y)"), 10, "`tool.score(y)`: the call was not resolved"),
        (
            LEAKY.replace("    print(total)", "    total.backward()")
            .replace("loss.backward()", "pass")
            .replace("optimizer.step()", "pass"),
            10,
            "exempt (differentiated-later): ",
        ),
        (LEAKY + "if False:\n    train()\n", 13, "No run evaluated anything here"),
        ("import pytest\n@pytest.mark.slow\ndef test_it():\n    print(1)\n", 4, "It lies in a unit test"),
    ],
    ids=["fact", "comment", "unresolved", "exemption", "unreached", "unit test"],
)
def test_silence_is_explained(project, text, line, expected):
    write(project, {"job.py": text})
    assert expected in explain(f"job.py:{line}")


def test_selection_and_the_baseline_are_named(project):
    write(project, {"job.py": LEAKY})
    assert "found, but the rule is not selected" in explain("job.py:10", "--ignore", "MEM101")
    run_cli("check", "--write-baseline", "known.json")
    assert "found, but the baseline hides it" in explain("job.py:10", "--baseline", "known.json")


def test_a_limit_is_named_at_its_call(project):
    chain = "".join(f"def f{each}(x):\n    return f{each + 1}(x)\n" for each in range(15))
    write(project, {"job.py": f"import torch\n{chain}def f15(x): ...\nf0(torch.ones(1))\n"})
    assert "not followed, at a limit: calls more than 10 deep were not followed" in explain("job.py:21")


def test_a_notebook_is_explained_by_cell_and_line(project):
    cells = [{"cell_type": "markdown", "source": ""}, {"cell_type": "code", "source": LEAKY}]
    write(project, {"job.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})})
    assert "reported: `total`" in explain("job.ipynb:2:10") and "reported: `total`" in explain("job.ipynb:cell 2:10:9")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["job.py"], "takes FILE:LINE"),
        (["job.ipynb:3"], "FILE:CELL:LINE for a notebook"),
        (["gone.py:1"], "gone.py:1: cannot be read"),
        (["job.py:2"], "there is no statement on this line"),
        (["job.py:99"], "there is no statement on this line"),
        (["broken.py:1"], "(line 2)"),
        (["job.py:10", "--fix"], "give it no path, fix or format"),
    ],
)
def test_a_bad_place_is_refused_with_its_cause(project, arguments, message):
    write(project, {"job.py": LEAKY, "broken.py": "x = 1\ndef f(:\n"})
    done = run_cli("check", "--explain", *arguments)
    assert done.returncode == 2 and message in done.err and "Traceback" not in done.err


def test_an_unsafe_fix_says_where_its_proof_ended(project):
    write(project, {"job.py": LEAKY.replace("print(total)", "tool.keep(total)")})
    assert "its fix is unsafe: a use of it could not be proved to do without the graph (job.py:" in explain("job.py:10")
