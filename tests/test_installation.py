"""memlint as users get it: from a wheel, from a git URL, and through pre-commit. These need a package index."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import CLEAN, LEAKY, REPOSITORY, write

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]


def shell(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree, committed, so that a build leaves nothing in the real one."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("memlint", "rules"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        shell(*GIT, *command, cwd=folder, check=True)
    return folder


def test_it_runs_from_a_wheel_without_torch(checkout, project, tmp_path_factory):
    place = tmp_path_factory.mktemp("installed")
    shell(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", place, f"git+{checkout.as_uri()}", check=True)
    venv.create(place / "env")
    python = place / "env/bin/python"
    shell(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *place.glob("*.whl"), check=True)
    write(project, {"train.py": LEAKY, "rules.py": "raise SystemExit"})
    assert "MEM101" in shell(place / "env/bin/memlint", "check").stdout
    assert shell(python, "-c", "import torch").returncode == 1
    assert "-m pip install torch" in shell(place / "env/bin/memlint", "run", "train.py").stderr


def test_pre_commit_blocks_a_leaky_script_and_a_leaky_notebook(checkout, project, tmp_path_factory):
    def commit(script, cell):
        write(
            project, {"train.py": script, "train.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": cell}]})}
        )
        shell(*GIT, "add", ".", check=True)
        return shell(*GIT, "commit", "-m", "Train", env=environment)

    environment = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("pre-commit"))}
    revision = shell("git", "rev-parse", "HEAD", cwd=checkout).stdout.strip()
    hooks = {"repo": str(checkout), "rev": revision, "hooks": [{"id": "memlint"}, {"id": "memlint-all"}]}
    write(project, {".pre-commit-config.yaml": json.dumps({"repos": [hooks]})})
    shell(*GIT, "init", check=True)
    shell(sys.executable, "-m", "pre_commit", "install", env=environment, check=True)
    for script, cell, place in ((LEAKY, CLEAN, "train.py:10:9"), (CLEAN, LEAKY, "train.ipynb:cell 1:10:9")):
        done = commit(script, cell)
        assert done.returncode == 1 and (done.stdout + done.stderr).count(place) == 2
    assert commit(CLEAN, CLEAN).returncode == 0
