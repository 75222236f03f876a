"""What gets checked, wherever the project lies, and what the summary says about the rest."""

import json

import pytest
from support import LEAKY, git, run_cli, write

import memlint

EVALUATE = """\
import torch


def test_model(model, loader):
    model.eval()
    for x, y in loader:
        assert len(x)
        print(model(x).argmax())
"""
CALL = "test_model(torch.nn.Linear(2, 2).cuda(), torch.load('data.pt'))\n"


def found(*paths):
    return [(each.path, each.code) for each in memlint.check(paths or ".").findings]


@pytest.mark.parametrize("place", ["stable", "latest", "tests", "test/pytest-1", "build", "site-packages/job", "home"])
def test_findings_do_not_depend_on_the_place_of_the_project(tmp_path, monkeypatch, place):
    script = f"import unittest\nfrom absl import app\nfrom lib.scoring import score\n{EVALUATE}{CALL}"
    score = EVALUATE.replace("test_model", "score")
    caller = "import torch\nfrom lib.scoring import score\nwith torch.no_grad():\n    score(a, b)\n"
    write(tmp_path / place, {".git/HEAD": "", "job.py": script, "lib/scoring.py": score, "tools/caller.py": caller})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / place)
    assert found() == [("job.py", "MEM201")]


@pytest.mark.parametrize(
    ("name", "text", "is_unit_test"),
    [
        ("test_net.py", EVALUATE, True),
        ("tests/test_net.py", EVALUATE.replace("assert", "print"), True),
        ("test_net.py", f"import pytest\n{EVALUATE}", True),
        ("test_net.py", EVALUATE.replace("test_model", "score") + "def test_a():\n    score(a, b)\n", True),
        ("a.py", EVALUATE.replace("test_model", "score") + "class A(TestCase):\n  def test(self): score(a, b)\n", True),
        ("tests.py", f"{EVALUATE}class TestNet:\n  def setup_method(self): pass\n  def test_a(self): pass\n", True),
        ("a.py", (EVALUATE * 2).replace("model, loader", "") + "model = torch.nn.Linear(2, 2).cuda()\n", True),
        (
            "test_net.py",
            f"import typer\n{EVALUATE.replace('def', '@typer.Typer().command()' + chr(10) + 'def')}",
            False,
        ),
        ("test_net.py", f"import nose_detector\n{EVALUATE}print('__main__')", False),
        ("a.py", f"import pytest\n{EVALUATE.replace('def', '@pytest.mark.slow' + chr(10) + 'def')}{CALL}", True),
        ("tests/test_net.py", f"import hydra\n{EVALUATE}def test_more():\n    {CALL}", True),
        ("evaluate.py", EVALUATE, False),
        ("test.py", EVALUATE, False),
        ("test_net.py", EVALUATE + CALL, False),
        ("tests/test_net.py", f"import pytest\n{EVALUATE}if __name__ == '__main__':\n    {CALL}", False),
        ("test_net.py", f"from absl import app\n{EVALUATE}def main(_):\n    {CALL}app.run(main)\n", False),
        ("test_net.py", EVALUATE.replace("test_model", "score") + "def test_a():\n    assert 1\n", False),
    ],
)
def test_a_unit_test_is_what_only_a_runner_calls(project, name, text, is_unit_test):
    write(project, {name: text})
    assert found() == ([] if is_unit_test else [(name, "MEM201")])


def test_a_function_that_a_script_imports_is_no_unit_test(project):
    write(project, {"test_net.py": EVALUATE, "main.py": f"import torch\nfrom test_net import test_model\n{CALL}"})
    assert found() == [("test_net.py", "MEM201")]


def test_tracked_scripts_below_dist_are_checked_but_not_the_copies_of_tools(project):
    write(project, dict.fromkeys(["dist/train/a.py", "build/lib/a.py", "wandb/run-1/files/a.py"], LEAKY))
    git("init")
    git("add", ".")
    write(project, {"dist/train/untracked.py": LEAKY})
    assert found() == [("dist/train/a.py", "MEM101")]
    assert run_cli("check", "--force-exclude", "dist/train/a.py").returncode == 1


def test_what_git_tracks_is_checked_although_it_is_ignored(project):
    write(project, {**dict.fromkeys(["models/net.py", "models/scratch.py", "old_a.py", "old_b.py"], LEAKY)})
    write(project, {".gitignore": "models/\nold_*\n"})
    git("init")
    git("add", "--force", "models/net.py", "old_a.py")
    git("config", "core.fsmonitor", "touch ran")
    assert [path for path, _ in found()] == ["models/net.py", "old_a.py"]
    assert not (project / "ran").exists()
    done = run_cli("check", env={"PATH": str(project)})
    assert "git could not list its files" in done.out and done.returncode == 0


@pytest.mark.parametrize("name", ["build", "dist", "wandb"])
def test_a_subpackage_is_checked_whatever_its_name(project, name):
    source = [f"lib/{name}/a.py", f"plain/{name}/a.py"]
    output = [f"{name}/lib/a.py", f"lib/x/{name}/run-1/files/a.py"]
    write(project, dict.fromkeys([*source, *output], LEAKY))
    write(project, dict.fromkeys(["lib/__init__.py", "lib/x/__init__.py", f"plain/{name}/__init__.py"], ""))
    assert [path for path, _ in found()] == source
    forced = run_cli("check", "--force-exclude", "--output-format", "json", *source, *output)
    assert [each["path"] for each in json.loads(forced.out)["findings"]] == source
    write(project, {"memlint.toml": f'extend-exclude = ["{name}"]'})
    assert found() == []


@pytest.mark.parametrize("content", [b"def (\n", b"print 'old'\n", "x = 1\n".encode("utf-16")])
def test_the_summary_names_an_import_that_cannot_be_parsed(project, content):
    write(project, {"train.py": "import torch\nfrom lib.net import Net\n", "lib/net.py": content})
    for _ in ("cold", "cached"):
        done = run_cli("check", "train.py")
        assert done.returncode == 0 and "could not be parsed:\n  lib/net.py:1:" in done.out
    assert [(each.kind, each.path) for each in memlint.check("train.py").gaps] == [("context", "lib/net.py")]
    annotated = run_cli("check", "train.py", "--output-format", "github")
    assert "lib/net.py" in annotated.err and annotated.out.startswith("::warning") and "lib/net.py" in annotated.out
    assert not memlint.check(".").gaps
    write(project, {"lib/net.py": "class Net: pass\n"})
    assert run_cli("check", "train.py").out == "Checked 1 file: no findings.\n"


@pytest.mark.parametrize(("depth", "codes", "gaps"), [(3, ["MEM101"], 0), (15, [], 1)])
def test_the_summary_says_where_a_limit_cut_the_analysis_short(project, depth, codes, gaps):
    chain = "".join(f"def add{each}(meter, loss):\n    add{each + 1}(meter, loss.mean())\n" for each in range(depth))
    chain += f"def add{depth}(meter, loss):\n    meter['sum'] += loss.mean()\n"
    write(project, {"a.py": LEAKY.replace("0.0", "{'sum': 0}").replace("total += loss", "add0(total, loss)") + chain})
    report = memlint.check(".")
    assert ([each.code for each in report.findings], len(report.gaps)) == (codes, gaps)
    assert ("calls more than 10 deep were not followed" in run_cli("check").out) == bool(gaps)


def test_other_frameworks_are_left_alone():
    assert not memlint.check_source(LEAKY.replace("torch", "mxnet")).findings


def test_a_caller_that_does_not_parse_may_turn_grad_off(project):
    evaluate = "import torch\ndef evaluate(model, xs):\n    model.eval()\n    for x in xs: print(model(x).argmax())\n"
    caller = "from lib import evaluate\nwith torch.{}():\n    evaluate(a, b)\nprint 'done'\n"
    for manager, codes in (("no_grad", []), ("autocast", ["MEM201"])):
        write(project, {"lib.py": evaluate, "old.py": caller.format(manager)})
        assert [each.code for each in memlint.check(project / "lib.py", isolated=True).findings] == codes


def test_a_star_import_can_bring_torch():
    source = "from fastai.vision.all import *\nnet = nn.Linear(4, 4).cuda()\nout = [net(x) for x in DataLoader(rows)]\n"
    assert {each.code for each in memlint.check_source(source + "torch.cat(out)").findings} == {"MEM102", "MEM201"}


def test_a_program_may_use_the_names_of_the_analysis_own_operations():
    source = "import torch\nfor x in rows.enumerate():\n    model([x][slice(0, 1)], list(zip)).backward()\n"
    assert not memlint.check_source(source).errors


@pytest.mark.parametrize(("flag", "codes"), [(False, []), (True, ["MEM102", "MEM201"])])
def test_a_module_that_freezes_itself_is_frozen_where_a_limit_keeps_its_constructor_unread(project, flag, codes):
    filler = "    print(model)\n" * 400
    library = f"""\
import torch
def set_up(model):
{filler}
class Perceptual(torch.nn.Module):
    def __init__(self):
        self.net = torch.nn.Conv2d(3, 64, 3)
        for weight in self.parameters():
            weight.requires_grad = {flag}
    def forward(self, x):
        return self.net(x)
"""
    script = """\
from library import Perceptual, set_up
import torch
set_up(torch.nn.Linear(4, 4))
distance, kept = Perceptual().cuda(), []
for x in torch.utils.data.DataLoader(range(9)):
    kept.append(distance(x.cuda()).mean())
"""
    write(project, {"library.py": library, "job.py": script})
    assert [each.code for each in memlint.check("job.py").findings] == codes
