"""Reports and baselines never cost the user a file, or an entry."""

import json
import subprocess
import sys

import pytest
from support import CLEAN, LEAKY, TESTS, git, run_cli, write

OLD = "import torch\ntorch.autograd.Variable(torch.ones(1))\n"


def entries(project, name="known.json"):
    stored = json.loads((project / name).read_text())["findings"].values()
    return sorted((each["path"], each["code"]) for each in stored)


@pytest.mark.parametrize("flag", ["--output-file", "--write-baseline"])
@pytest.mark.parametrize(
    "name",
    [
        "pyproject.toml",
        "a.py",
        "pkg/__init__.py",
        "N.IPYNB",
        "link",
        "settings",
        "tool",
        "conf/train.yaml",
        "no/../a.py",
        "params.json",
        "launch",
    ],
)
def test_source_and_configuration_are_not_overwritten(project, flag, name):
    files = {
        "a.py": LEAKY,
        "pkg/__init__.py": "",
        "N.IPYNB": "{}",
        "settings": "",
        "tool": "",
        "conf/train.yaml": "rate: 1",
    }
    files |= {"params.json": '{"rate": 1}', "launch": "#!/bin/sh"}
    write(project, files)
    (project / "link").symlink_to("a.py")
    done = run_cli("check", ".", "tool", "--fix", "--config", "settings", flag, name)
    assert done.returncode == 2 and "left alone" in done.err
    assert {each: (project / each).read_text() for each in files} == files
    assert not (project / "pyproject.toml").read_text()


def test_a_report_and_a_baseline_do_not_replace_each_other(project):
    write(project, {"a.py": LEAKY})
    run_cli("check", "--write-baseline", "known.json")
    for _ in range(2):
        assert run_cli("check", "--output-format", "json", "-o", "report.json").returncode == 1
    before = [(project / each).read_text() for each in ("known.json", "report.json")]
    assert run_cli("check", "--baseline", "known.json", "-o", "known.json").returncode == 2
    assert run_cli("check", "--write-baseline", "report.json").returncode == 2
    assert [(project / each).read_text() for each in ("known.json", "report.json")] == before


@pytest.mark.parametrize("words", ["-o /dev/stdout | cat >>log", "-o /dev/stdout >>log", "-o /dev/fd/3 3>>log"])
def test_a_stream_is_appended_to(project, words):
    write(project, {"a.py": LEAKY, "log": "earlier\n"})
    subprocess.run(["sh", "-c", f'"$0" -m memlint check --output-format json {words}', sys.executable])
    first, _, rest = (project / "log").read_text().partition("\n")
    assert first == "earlier" and len(json.loads(rest)["findings"]) == 1


@pytest.mark.parametrize(
    ("folder", "flags", "left"),
    [
        (".", [], []),
        (".", ["sub"], [("a.py", "MEM101"), ("a.py", "MEM203")]),
        ("sub", [], [("a.py", "MEM101"), ("a.py", "MEM203")]),
        (".", ["--select", "MEM203"], [("a.py", "MEM101"), ("sub/a.py", "MEM101")]),
        (".", ["--extend-exclude", "sub"], [("sub/a.py", "MEM101")]),
    ],
)
def test_writing_a_baseline_keeps_what_was_not_checked(project, folder, flags, left):
    write(project, {"a.py": LEAKY + OLD, "sub/a.py": LEAKY})
    run_cli("check", "--write-baseline", "known.json")
    write(project, {"a.py": CLEAN, "sub/a.py": CLEAN})
    assert run_cli("check", *flags, "--write-baseline", project / "known.json", cwd=project / folder).returncode == 0
    assert entries(project) == left


def test_a_broken_file_keeps_its_entries_and_a_deleted_one_loses_them(project):
    write(project, {"broken.py": LEAKY, "deleted.py": OLD})
    run_cli("check", "--write-baseline", "known.json")
    write(project, {"broken.py": LEAKY + "def ("})
    (project / "deleted.py").unlink()
    run_cli("check", "--write-baseline", "known.json")
    assert entries(project) == [("broken.py", "MEM101"), ("deleted.py", "MEM203")]  # it may be the broken one, renamed
    write(project, {"broken.py": LEAKY})
    run_cli("check", "--write-baseline", "known.json")
    assert entries(project) == [("broken.py", "MEM101")]


def test_projects_that_share_a_baseline_keep_their_own_entries(project):
    write(project, {f"{name}/{file}": text for name in "ab" for file, text in (("setup.py", ""), ("job.py", LEAKY))})
    for paths in (["."], ["a"], ["b"]):
        run_cli("check", *paths, "--write-baseline", "known.json")
        assert run_cli("check", "--baseline", "known.json").returncode == 0


def test_a_stored_baseline_survives_git_mv_but_not_a_copy(project):
    stored = TESTS / "data/version_1"
    write(project, {each: (stored / each).read_bytes() for each in ("baseline.json", "train.py")})
    git("init")
    git("add", ".")
    (project / "src").mkdir()
    git("mv", "train.py", "src/fit.py")
    for paths in (["."], ["src/fit.py"]):
        assert run_cli("check", *paths, "--baseline", "baseline.json").returncode == 0
    run_cli("check", "src", "--write-baseline", "baseline.json")
    assert entries(project, "baseline.json") == [("src/fit.py", "MEM101"), ("src/fit.py", "MEM203")]
    write(project, {"copy.py": (stored / "train.py").read_bytes()})
    assert run_cli("check", "copy.py", "--baseline", "baseline.json").returncode == 1


def test_equal_findings_in_files_that_moved_together_stay_known(project):
    write(project, {f"runs/{each}/train.py": LEAKY for each in "abc"})
    run_cli("check", "--write-baseline", "known.json")
    (project / "runs").rename("experiments")
    assert run_cli("check", "--baseline", "known.json").returncode == 0
    run_cli("check", "--extend-exclude", "experiments", "--write-baseline", "known.json")
    assert len(entries(project)) == 3


def test_entries_stay_while_a_file_that_they_depend_on_is_broken(project):
    meter = "class Meter:\n    total = 0\n    def add(self, value):\n        self.total += value\n"
    job = "from meter import Meter\n" + LEAKY.replace("0.0", "Meter()").replace("total += loss", "total.add(loss)")
    write(project, {"job.py": job, "meter.py": meter})
    run_cli("check", "--write-baseline", "known.json")
    write(project, {"meter.py": meter + "def ("})
    run_cli("check", "--write-baseline", "known.json")
    assert entries(project) == [("job.py", "MEM101")]
