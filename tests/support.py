"""Helpers that the tests share."""

import ast
import builtins
import contextlib
import io
import os
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = Path(__file__).parent
REPOSITORY = TESTS.parent
CASES = sorted(each for each in (TESTS / "cases").iterdir() if each.stem.endswith(("_bad", "_ok")))
MARKER = re.compile(r"\s*# (expect|allow): ([a-z-]+(?:, *[a-z-]+)*)")
IMPORTS = """\
import functools, itertools, random
import lightning, matplotlib.pyplot as plt, numpy as np, tensorflow as tf, torch, torchvision, transformers
import torch.nn.functional as F
from tensorflow import keras
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
"""
LEAKY = """\
import torch


def train(model, loader, optimizer):
    total = 0.0
    for x, y in loader:
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss
    print(total)
"""
CLEAN = LEAKY.replace("total += loss", "total += loss.item()")


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())


def run_cli(*arguments, cwd=None, stdin=None, env=None, timeout=120):
    command = [sys.executable, "-m", "memlint", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, input=stdin, capture_output=True, env={**os.environ, **(env or {})}, timeout=timeout
    )
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    return done


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def output_of(folder):
    """What `main.py` prints. It changes the process that it runs in."""
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    sys.argv, sys.dont_write_bytecode = ["main.py"], True
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path("main.py", run_name="__main__")
    return printed.getvalue()


def files_of(case):
    if case.is_dir():
        return {each.relative_to(case).as_posix(): each.read_text() for each in sorted(case.rglob("*.py"))}
    return {"job.py": case.read_text()}


def with_locals_renamed(text, callers=""):
    """Variables get meaningless names. Parameters do too, unless some call may name them as a keyword."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    bound = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    bound |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    kept = {each.arg for each in nodes if isinstance(each, ast.keyword)} | {"self", *dir(builtins)}
    kept |= {each.name for each in nodes if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    kept |= {(each.asname or each.name).partition(".")[0] for each in nodes if isinstance(each, ast.alias)}
    members = (each for node in nodes if isinstance(node, ast.ClassDef) for each in node.body)
    kept |= {each.targets[0].id for each in members if isinstance(each, ast.Assign)}
    kept |= {name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    kept |= set(re.findall(r"(\w+)=", callers))
    names = {name: f"v{number}" for number, name in enumerate(sorted(bound - kept))}
    lines = text.encode().split(b"\n")
    uses = [
        (each.lineno, each.col_offset, getattr(each, "id", None) or each.arg)
        for each in nodes
        if isinstance(each, ast.Name | ast.arg)
    ]
    for line, column, name in sorted(uses, reverse=True):
        if name in names and lines[line - 1][column:].startswith(name.encode()):
            lines[line - 1] = lines[line - 1][:column] + names[name].encode() + lines[line - 1][column + len(name) :]
    return b"\n".join(lines).decode()
