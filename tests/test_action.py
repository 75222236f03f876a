"""The GitHub Action's steps, run as a runner would, on the shallow clone of a scratch repository."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml
from support import LEAKY, REPOSITORY, write

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
INSTALL, RUN = ACTION["runs"]["steps"]
AWKWARD = "it's $(touch made) `touch made`; a"
# Caffe's nets are read without torch, so an estimate takes a fraction of a second.
NET = """\
layer {{ name: "data" type: "Input" top: "data" input_param {{ shape {{ dim: {batch} dim: 1024 }} }} }}
layer {{ name: "out" type: "{kind}" bottom: "data" top: "out" inner_product_param {{ num_output: 1024 }} }}
"""
SMALL, LARGE = (NET.format(batch=each, kind="InnerProduct") for each in (64, 4096))
UNKNOWN = NET.format(batch=64, kind="HomeMade")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


class Job:
    def __init__(self, folder, base, change):
        """Checks out a pull request's trial merge. Its event names an older base, as when the base has moved on."""
        self.folder, self.checkout, origin = folder, folder / "the checkout", folder / "origin"
        git(folder, "init", "--initial-branch=main", origin)
        older = self._commit(origin, {})
        self._commit(origin, base)
        git(origin, "switch", "--create", "change")
        self.event = {"pull_request": {"base": {"sha": older}, "head": {"sha": self._commit(origin, change)}}}
        git(origin, "switch", "--create", "merge", "main")
        git(origin, "merge", "--no-ff", "--no-edit", "change")
        git(folder, "clone", "--depth=1", origin.as_uri(), self.checkout)

    @staticmethod
    def _commit(origin, files):
        write(origin, files)
        git(origin, "add", ".")
        git(origin, "commit", "--allow-empty", "--message=A change")
        return git(origin, "rev-parse", "HEAD")

    def run(self, inputs, step=RUN, installed=sys.executable):
        given = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
        context = {f"inputs.{name}": each for name, each in given.items()} | {"steps.install.outputs.python": installed}

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) }}", lambda match: context[match[1]], text)

        write(self.folder, {"event": json.dumps(self.event), "summary": "", "output": ""})
        variables = {
            "GITHUB_ACTION_PATH": REPOSITORY,
            "GITHUB_EVENT_PATH": self.folder / "event",
            "GITHUB_OUTPUT": self.folder / "output",
            "GITHUB_STEP_SUMMARY": self.folder / "summary",
            "RUNNER_TEMP": self.folder,
            **{name: filled(each) for name, each in step["env"].items()},
        }
        before = self._contents()
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.checkout / filled(step.get("working-directory", ".")),
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert self._contents() == before, "the checkout and its .git must stay as they were"
        done.summary = (self.folder / "summary").read_text()
        return done

    def _contents(self):
        return {each: each.is_file() and each.read_bytes() for each in self.checkout.rglob("*")}


def test_no_input_becomes_shell_code():
    assert not any("${{" in step["run"] or "eval" in step["run"] for step in ACTION["runs"]["steps"])


def test_a_pull_request_is_annotated_and_compared_below_the_root(tmp_path):
    script, net = f"{AWKWARD}.py", f"{AWKWARD}.prototxt"
    hides_a_library = {"my job/click.py": "raise SystemExit(9)"}
    change = {f"my job/{net}": LARGE, f"my job/{script}": LEAKY}
    job = Job(tmp_path, {f"my job/{net}": SMALL, **hides_a_library}, change)
    inputs = {"check-args": f'--select MEM101 "{script}"', "estimate": f'--gpu t4 \\\n "{net}"', "max-increase": "5%"}
    done = job.run({**inputs, "working-directory": "my job"})
    assert done.returncode == 1, done.stdout
    assert f"file=my job/{script},line=10," in done.stdout
    assert "over the limit" in done.summary


@pytest.mark.parametrize(
    ("base", "event", "inputs", "status", "told"),
    [
        pytest.param({}, None, {}, 0, "is new or fails on the base", id="new job"),
        pytest.param({"net.prototxt": UNKNOWN}, None, {}, 0, "`max-increase` is not applied", id="unknown base"),
        pytest.param({"net.prototxt": SMALL}, {}, {"base": "origin/main"}, 1, "over the limit", id="named base"),
        pytest.param({}, {}, {"base": "--upload-pack=touch made"}, 2, "could not be fetched", id="no such base"),
    ],
)
def test_the_gate_says_what_it_compared_with(tmp_path, base, event, inputs, status, told):
    job = Job(tmp_path, base, {"net.prototxt": LARGE})
    job.event = job.event if event is None else event
    done = job.run({"check": "false", "estimate": "net.prototxt", "max-increase": "5%", **inputs})
    assert done.returncode == status, done.stdout
    assert told in done.summary
    assert "### GPU memory" in done.summary


@pytest.mark.parametrize(
    ("inputs", "status", "told"),
    [
        ({"estimate": "net.prototxt"}, 2, "::error title=memlint::The estimate is `unknown`"),
        ({"estimate": "net.prototxt", "allow-unknown": "true", "max-increase": "5%"}, 0, "has no base"),
        ({"estimate": "absent.py", "allow-unknown": "true"}, 2, "There is no estimate"),
        ({"estimate": AWKWARD}, 2, "no closing quotation"),
    ],
)
def test_a_push_without_an_answer_fails_unless_that_is_an_allowed_unknown(tmp_path, inputs, status, told):
    job = Job(tmp_path, {}, {"net.prototxt": UNKNOWN})
    job.event = {}
    done = job.run({"check": "false", **inputs})
    assert (done.returncode, told in done.stdout) == (status, True), done.stdout


TRAIN = """\
    import pathlib, torch
    from settings import WIDTH

    rows = int(pathlib.Path("data/rows").read_text())
    model = torch.nn.Linear(WIDTH, WIDTH).cuda()
    for _ in range(3):
        model(torch.ones(rows, WIDTH).cuda()).sum().backward()
    pathlib.Path("data/rows").write_text("overwritten")
"""


@pytest.mark.full
def test_the_base_has_its_own_code_and_the_checkouts_data(tmp_path):
    job = Job(tmp_path, {"train.py": TRAIN, "src/settings.py": "WIDTH = 1024"}, {"src/settings.py": "WIDTH = 4096"})
    write(job.checkout, {"data/rows": "8"})
    # An environment in the checkout, with torch and an editable install of the project.
    venv.create(training := job.checkout / ".venv")
    packages = next(training.glob("lib/*/site-packages"))
    write(packages, {"paths.pth": f"{sysconfig.get_path('purelib')}\n{job.checkout / 'src'}\n"})
    done = job.run({"check": "false", "estimate": "train.py", "python": ".venv", "max-increase": "5%"})
    assert (done.returncode, "over the limit" in done.summary) == (1, True), done.stdout


@pytest.mark.full
@pytest.mark.long
def test_memlint_is_installed_apart(tmp_path, monkeypatch):
    hides_the_installers = dict.fromkeys(("venv.py", "pip.py"), "raise SystemExit(9)")
    job = Job(tmp_path, {"net.prototxt": SMALL, **hides_the_installers}, {"net.prototxt": LARGE, "train.py": LEAKY})
    monkeypatch.setenv("PYTHONPATH", str(job.checkout))
    monkeypatch.setenv("PIP_TARGET", str(job.checkout / "packages"))
    done = job.run(inputs := {"estimate": "net.prototxt"}, INSTALL)
    assert done.returncode == 0, done.stdout
    installed = (tmp_path / "output").read_text().strip().removeprefix("python=")
    assert Path(installed).is_relative_to(tmp_path)
    done = job.run(inputs, installed=installed)
    assert (done.returncode, "MEM101" in done.stdout, "The peak rose" in done.summary) == (1, True, True), done.stdout
