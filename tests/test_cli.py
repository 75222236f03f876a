"""`memlint check` and `memlint rule`: discovery, configuration, suppression and exit codes."""

import json
import os
import subprocess
import sys

import pytest
from support import CLEAN, LEAKY, REPOSITORY, TESTS, run_cli, write

import memlint
from memlint.cli import main
from memlint.report import manual

NOTE = LEAKY.replace("total += loss", "torch.cuda.empty_cache()")


def found(*paths, **options):
    return [(each.path, each.code) for each in memlint.check(paths or ".", **options).findings]


@pytest.mark.parametrize(
    ("text", "flags", "status"),
    [
        (CLEAN, [], 0),
        (LEAKY, [], 1),
        (LEAKY, ["--exit-zero"], 0),
        (LEAKY, ["--fail-on", "error"], 0),
        (NOTE, [], 0),
        (NOTE, ["--fail-on", "note"], 1),
        (LEAKY, ["--ignore", "Accumulated-Graph"], 0),
        (LEAKY, ["--select", "mem2,MEM3"], 0),
        (LEAKY, ["--select", "MEM101", "--ignore", "MEM1"], 1),
        ("def (", [], 1),
        (CLEAN, ["--select", "MEM99"], 2),
        (LEAKY, ["--select", ""], 2),
        (LEAKY, ["--select", " , "], 2),
        (LEAKY, ["--select", "", "--extend-select", "MEM101"], 1),
        (LEAKY, ["--write-baseline", "-"], 2),
        (CLEAN, ["missing.py"], 2),
        (CLEAN, ["--output-file", "train.py"], 2),
    ],
)
def test_exit_codes(project, text, flags, status):
    write(project, {"train.py": text})
    done = run_cli("check", *flags)
    assert done.returncode == status
    assert "Traceback" not in done.err and (project / "train.py").read_text() == text


def test_full_output_shows_the_origin_and_the_line_to_write(project):
    write(project, {"train.py": LEAKY})
    assert run_cli("check").out.splitlines()[1:10] == [
        "   |",
        " 7 |         loss = torch.nn.functional.mse_loss(model(x), y)",
        "   |                                             -------- the graph is recorded here",
        " 8 |         loss.backward()",
        " 9 |         optimizer.step()",
        "10 |         total += loss",
        "   |         ^^^^^^^^^^^^^",
        "   = help: add the number: `total += loss.item()`",
        "",
    ]


def test_a_summed_loss_is_an_error_where_the_input_requires_grad():
    findings = memlint.check(TESTS / "programs/scattering_regression.py").findings
    assert [each.code for each in findings] == ["MEM108", "MEM203", "MEM203", "MEM101"]
    assert findings[-1].severity == "error" and "`requires_grad`" in findings[-1].message


def test_many_findings_of_one_rule_are_folded_and_counted(project):
    write(project, {"old.py": "import torch\n" + "torch.autograd.Variable(x)\n" * 9})
    assert "old.py: 6 more MEM203 deprecated-variable, at 5, 6, 7, 8, 9, 10" in run_cli("check").out
    assert run_cli("check", "--statistics").out.split()[:3] == ["9", "MEM203", "deprecated-variable"]


def test_hints_for_mistyped_commands(project):
    assert "memlint check train.py" in run_cli("train.py").err
    assert "did you mean `check`" in run_cli("chek").err
    assert "did you mean `stored-graph`" in run_cli("rule", "stored-grph").err
    assert "No Python files" in run_cli("check").out
    assert run_cli("rule", "stored-graph").out.startswith("# MEM102 stored-graph")


def test_standard_input_takes_the_place_of_a_file(project):
    write(project, {"memlint.toml": 'per-file-ignores = { "old/*" = ["MEM1"] }'})
    assert run_cli("check", "-", stdin=LEAKY.encode()).returncode == 1
    assert run_cli("check", "-", "--stdin-filename", "old/a.py", stdin=LEAKY.encode()).returncode == 0
    assert run_cli("check", "-", "--fix", stdin=LEAKY.encode()).out == CLEAN
    assert run_cli("check", "-", "--fix", "--write-baseline", "known.json", stdin=LEAKY.encode()).out == CLEAN


def test_a_dash_as_the_output_file_is_standard_output(project):
    write(project, {"a.py": LEAKY})
    assert json.loads(run_cli("check", "--output-format", "json", "-o", "-").out)["files_checked"] == 1
    assert not (project / "-").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("check - <&-", 2, "Error: cannot read standard input: it is closed\n"),
        ("doctor - <&-", 2, "Error: cannot read standard input: it is closed\n"),
        ("server <&-", 2, "Error: cannot read standard input: it is closed\n"),
        ("check - 0>log", 2, "Error: cannot read standard input: Bad file descriptor\n"),
        ("doctor <&-", 0, ""),
        ("doctor </dev/null", 0, ""),
        ("doctor <a.py", 0, "memlint: to read the log from standard input, use `memlint doctor -`.\n"),
        ("check >&-", 1, ""),
        ("check <&- >&- 2>&-", 1, ""),
    ],
)
def test_closed_and_redirected_streams(project, words, status, message):
    write(project, {"a.py": LEAKY})
    done = subprocess.run(["sh", "-c", f'"$0" -m memlint {words}', sys.executable], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, message)


def test_doctor_says_how_to_read_a_pipe(project):
    assert "`memlint doctor -`" in run_cli("doctor", stdin=b"CUDA error: out of memory").err


def test_a_crash_is_not_taken_for_findings(monkeypatch, capsys):
    monkeypatch.setattr(manual, "listing", lambda rules: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["memlint", "rule"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 2 and "ZeroDivisionError" in capsys.readouterr().err


def test_colour_and_a_closed_pipe(project):
    write(project, {"train.py": LEAKY.replace("total += loss", "total += loss  # \x1b[2J")})
    assert "\x1b[1m" in run_cli("check", env={"FORCE_COLOR": "1"}).out
    assert "\x1b" not in run_cli("check", env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).out
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "memlint", "check"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_checked_code_is_never_imported(project):
    write(
        project, dict.fromkeys(["rules.py", "click.py", "libcst.py", "random.py", "json.py"], "raise SystemExit(7)\n")
    )
    assert run_cli("check", "--jobs", "2").returncode == 0


def test_discovery_skips_what_is_ignored_but_not_what_is_named(project):
    skipped = ["env/a.py", "out/a.py", ".ipynb_checkpoints/a.py", "src/generated.py", "build/lib/a.py"]
    write(project, {**dict.fromkeys([*skipped, "src/a.py"], LEAKY), "env/pyvenv.cfg": "", ".git/HEAD": ""})
    write(project, {".gitignore": "out/\n[\n", "memlint.toml": 'extend-exclude = ["generated.py"]'})
    assert found() == [("src/a.py", "MEM101")]
    assert [path for path, _ in found("out", "build", "src/generated.py")] == [
        "build/lib/a.py",
        "out/a.py",
        "src/generated.py",
    ]
    assert run_cli("check", "--force-exclude", "src/generated.py", "build/lib/a.py").returncode == 0
    assert run_cli("check", "--force-exclude", "out/a.py").returncode == 1


def test_the_nearest_configuration_applies_and_nothing_is_merged(project):
    write(project, dict.fromkeys(["a.py", "sub/a.py", "bare/a.py"], LEAKY))
    write(project, {"pyproject.toml": '[tool.memlint]\nignore = ["MEM101"]', "bare/pyproject.toml": "not toml ["})
    write(project, {"sub/memlint.toml": b'\xef\xbb\xbf[severity]\r\nMEM1 = "error"\r\nMEM101 = "note"\r\n'})
    assert [(each.path, each.severity) for each in memlint.check(".").findings] == [("sub/a.py", "note")]
    assert len(found(isolated=True)) == len(found(select=["MEM101"])) == len(found(config="sub/memlint.toml")) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('selct = ["MEM1"]', "did you mean `select`"),
        ('ignore = ["stored_grap"]', "did you mean `stored-graph`"),
        ('ignore = "MEM101"', "must be a list of strings"),
        ('fail-on = "fatal"', "use error, warning or note"),
        ("select = [", "not valid TOML"),
        ('select = ["MEM1"]'.encode("utf-16"), "UTF-16"),
        ('baseline = "none.json"', "--write-baseline"),
    ],
)
def test_bad_configuration_names_its_cause(project, text, message):
    write(project, {"memlint.toml": text, "a.py": CLEAN})
    with pytest.raises(memlint.ConfigError, match=message):
        memlint.check(".")


@pytest.mark.parametrize(
    ("statement", "is_hidden"),
    [
        ("total += loss  # memlint: ignore[MEM101] it is short", True),
        ("total += loss  # type: ignore # memlint: ignore[MEM102, accumulated-graph]", True),
        ("total += (\n            loss\n        )  # memlint: ignore", True),
        ("total += loss  # noqa: E501, MEM101", True),
        ("total += loss\n# memlint: ignore-file[MEM1]", True),
        ("total += loss  # memlint: ignore it is short", True),
        ("total += loss  # memlint: ignore (a short loop)  # noqa: MEM102", True),
        ("total += loss  # noqa", False),
        ("total += loss  # memlint: ignore[MEM102]", False),
        ("total += loss  # memlint: ignore[MEM101", False),
        ("total += loss; '# memlint: ignore'", False),
    ],
)
def test_suppression(statement, is_hidden):
    assert (not memlint.check_source(LEAKY.replace("total += loss", statement)).findings) == is_hidden


def test_an_unknown_rule_in_a_comment_draws_a_warning(project):
    write(project, {"a.py": "x = 1  # memlint: ignore[MEM111]\n"})
    done = run_cli("check")
    assert done.returncode == 0 and "a.py:1:8: warning: unknown rule `MEM111`" in done.err


@pytest.mark.parametrize("verb", ["ignore", "ignore-file"])
@pytest.mark.parametrize(
    ("rest", "meant"),
    [
        (" MEM201", "MEM201"),
        ("=MEM201,MEM101", "MEM201, MEM101"),
        (": [mem2] it is short", "mem2"),
        ("(stored-graph)", "stored-graph"),
        (" stored-grph", "stored-graph"),
        (" = 201", "RULE"),
    ],
)
def test_rules_outside_brackets_hide_nothing(project, verb, rest, meant):
    write(project, {"a.py": LEAKY.replace("total += loss", f"total += loss  # memlint: {verb}{rest}")})
    done = run_cli("check")
    assert done.returncode == 1 and f"hides nothing: write `# memlint: {verb}[{meant}]`" in done.err


def test_hiding_one_code_does_not_reveal_another():
    assert found(TESTS / "cases/tile_inferer_bad.py", ignore=["MEM202"]) == []


def test_a_baseline_survives_reformatting_and_fails_on_a_new_copy(project):
    write(project, {"train.py": LEAKY})
    assert run_cli("check", "--write-baseline", "known.json").returncode == 0
    write(
        project,
        {
            "train.py": "# moved\n\n"
            + LEAKY.replace("total += loss", "total+=(\n  loss  # why\n)").replace("    ", "\t")
        },
    )
    before = (project / "train.py").read_text()
    assert run_cli("check", "--baseline", "known.json", "--fix").returncode == 0
    assert (project / "train.py").read_text() == before
    write(project, {"train.py": LEAKY.replace("total += loss", "total += loss\n        total += loss")})
    assert len(json.loads(run_cli("check", "--baseline", "known.json", "--output-format", "json").out)["findings"]) == 1
    assert run_cli("check", "--write-baseline", "train.py").returncode == 2


def test_the_example_has_the_findings_that_the_readme_shows():
    output = run_cli("check", "examples/train.py", cwd=REPOSITORY).out
    excerpt = (REPOSITORY / "README.md").read_text().split("```text\n")[1].split("```")[0]
    assert all(line in output for line in excerpt.splitlines() if "= measured" not in line)
