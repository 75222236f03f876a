"""Neither the cache nor the number of processes ever changes a result."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import CASES, LEAKY, MARKER, files_of, run_cli, write

import memlint
from memlint.analysis import module
from memlint.engine import workers
from memlint.engine.config import Configuration, Overrides
from memlint.engine.linter import Linter
from memlint.engine.session import Session
from memlint.source.packing import packed, unpacked

EVALUATE = (
    "import torch\ndef evaluate(model, loader):\n    model.eval()\n    for x in loader:\n        "
    "print(model(x).argmax())\n"
)
METER = "class Meter:\n    total = 0\n    def add(self, value):\n        self.total += value{}\n"
CALLER = "import torch\nfrom scoring import evaluate\nwith torch.{}():\n    evaluate(model, loader)\n"
LEARNER = "class Learner:\n    def digest(self, record):\n        record[0].{}\n"
VERSIONS = {
    "scoring.py": [EVALUATE, "\n" + EVALUATE, None],
    "caller.py": [CALLER.format("no_grad"), CALLER.format("enable_grad"), "def (", None],
    "deep/new_caller.py": [CALLER.format("no_grad"), None],
    "meter.py": [METER.format(""), METER.format(".item()"), None],
    "meter/__init__.py": [METER.format(".item()"), None],
    "train.py": [
        "from meter import Meter\n" + LEAKY.replace("0.0", "Meter()").replace("total += loss", "total.add(loss)")
    ],
    "deep/setup.py": ["", None],
    "learner.py": [LEARNER.format("sum().backward()"), LEARNER.format("sum()"), None],
    "actor.py": [EVALUATE.replace("print(model(x).argmax())", "learner.digest([model(x).softmax(1)])")],
}


def cached_report():
    session = Session(Configuration(Overrides()), use_cache=True)
    session.check_paths([Path()])
    return session.report()


def test_after_random_edits_cached_findings_equal_fresh_ones(project):
    chance, seen = random.Random(8), set()
    for _ in range(150):
        name = chance.choice(sorted(VERSIONS))
        if (text := chance.choice(VERSIONS[name])) is None:
            (project / name).unlink(missing_ok=True)
        else:
            write(project, {name: text})
        seen.add(report := memlint.check("."))
        assert cached_report() == report
    assert len(seen) > 10


def test_an_unchanged_file_is_served_from_the_cache(project, monkeypatch):
    write(project, {"a.py": LEAKY})
    first = cached_report()
    monkeypatch.setattr(Linter, "lint", None)
    assert cached_report() == first


def test_an_edit_expires_only_the_results_whose_questions_it_may_answer(project, monkeypatch):
    write(project, {"scoring.py": EVALUATE, "other.py": "size = 1\n", "pyproject.toml": ""})
    assert cached_report().findings
    linted, lint = [], Linter.lint
    monkeypatch.setattr(Linter, "lint", lambda self, path, *rest: linted.append(path.name) or lint(self, path, *rest))
    write(project, {"other.py": "size = 20\n"})
    assert cached_report().findings and linted == ["other.py"]
    write(project, {"other.py": "size = 20  # evaluate\n"})
    assert cached_report().findings
    linted.clear()
    write(project, {"other.py": "size = 300  # evaluate\n"})
    assert cached_report().findings and linted == ["other.py"]
    write(project, {"other.py": CALLER.format("no_grad")})
    assert not cached_report().findings and "scoring.py" in linted


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"MEM101", b"MEM102")]
)
def test_a_damaged_cache_is_a_miss(project, damage):
    write(project, {"a.py": LEAKY})
    first = cached_report()
    entries = list(Path(os.environ["MEMLINT_CACHE_DIR"]).glob("*/*"))
    for entry in entries:
        entry.write_bytes(damage(entry.read_bytes()))
    assert entries and cached_report() == first


def test_an_edit_parses_only_the_edited_file(project, monkeypatch):
    write(project, {"scoring.py": EVALUATE, "caller.py": CALLER.format("enable_grad")})
    first, parsed, parse = cached_report(), [], module.parse
    monkeypatch.setattr(module, "parse", lambda document: parsed.append(document.text) or parse(document))
    write(project, {"scoring.py": EVALUATE + "# edited\n"})
    assert cached_report() == first and parsed == [EVALUATE + "# edited\n"]


def test_others_cannot_read_the_cache(project):
    write(project, {"train.py": LEAKY})
    cached_report()
    (folder,) = Path(os.environ["MEMLINT_CACHE_DIR"]).iterdir()
    assert any(folder.iterdir()) and not folder.stat().st_mode & 0o077


def test_a_planted_tree_runs_no_code(project):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(project / "ran"),)

    assert unpacked(packed(Planted())) is None and not (project / "ran").exists()


def test_jobs_concurrent_runs_and_an_unusable_cache_give_the_same_output(project):
    write(
        project,
        {f"{case.stem}/{path}": MARKER.sub("", text) for case in CASES[::4] for path, text in files_of(case).items()},
    )
    runs = [
        (["--jobs", "1"], {}),
        (["--jobs", "3"], {}),
        ([], {"MEMLINT_CACHE_DIR": "/dev/null/cache"}),
        (["--no-cache"], {}),
    ]
    with ThreadPoolExecutor() as pool:
        outputs = set(pool.map(lambda run: run_cli("check", "--output-format", "json", *run[0], env=run[1]).out, runs))
    assert len(outputs) == 1 and "MEM101" in outputs.pop()


def test_a_dead_worker_costs_one_file(project, monkeypatch):
    write(project, dict.fromkeys(["a.py", "fatal.py", "y.py", "z.py"], LEAKY))
    sabotage = (
        "import os, memlint.engine.linter as l; f = l.Linter.lint; l.Linter.lint = lambda s, p, m: os._exit(9) "
        "if 'fatal' in p.name else f(s, p, m); "
    )
    monkeypatch.setattr(workers, "_START", workers._START.replace("serve()", sabotage + "serve()"))
    outcomes = dict(workers.lint_in_workers(dict.fromkeys(sorted(project.glob("*.py")), ()), 2, use_cache=False))
    assert {path.name: len(each.findings) for path, each in outcomes.items()} == {
        "a.py": 1,
        "fatal.py": 0,
        "y.py": 1,
        "z.py": 1,
    }
    assert "worker process died" in outcomes[project / "fatal.py"].errors[0].message


def test_ctrl_c_leaves_no_process_and_no_half_written_file(project):
    write(project, {f"{number}.py": LEAKY * 40 for number in range(300)})
    command = [sys.executable, "-m", "memlint", "check", "--jobs", "2", "--fix"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    cache = Path(os.environ["MEMLINT_CACHE_DIR"])
    while process.poll() is None and not any(cache.glob("*/*")):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1].strip() == b"Interrupted." and process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert {each.read_text() for each in project.iterdir()} == {LEAKY * 40, ""}
