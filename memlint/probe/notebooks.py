"""Runs a notebook's cells in order, without Jupyter. Each has a file name of its own, so that reports go by cell."""

from __future__ import annotations

import builtins
import linecache
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from .channel import Channel
from .loops import remainder, rewrite
from .patching import replace, returning
from .places import user_line
from .protocol import MAGIC, Request
from .trace import Gap, in_cell, place_text

_HOLD_NO_PYTHON = "bash sh shell ! cmd script html HTML javascript js latex markdown svg sql R"
_SHELL_MAGICS = ("%%bash", "%%sh", "%%shell", "%cp", "%mv")
_STARTS_A_JOB = re.compile(
    r"^%run\b|(?m:^!? *|&& *)(?:\w+=\S* +)*(?:python[\d.]* (?!-m pip|-V|--v)|torchrun|accelerate launch|deepspeed)"
)
_CHANGES_FILES = re.compile(
    r"(?:^[!%]? *|[;&|] *)(?:cp|mv|ln|tee|patch|sed +-i|git +(?:apply|checkout))\b|[^->=<&\d]>>? *(?!/dev/)[\w./~$'\"]"
)
"""If a download or an install is skipped, the script fails. After these it would run on with the wrong file."""


def execute(request: Request, channel: Channel) -> None:
    path = os.path.abspath(request.target)
    os.chdir(os.path.dirname(path))
    sys.path.insert(0, os.getcwd())
    sys.argv, os.environ["MPLBACKEND"] = [path, *request.arguments], "Agg"
    replace(builtins, display=returning(None), **{MAGIC: lambda text: _run_magic(text, channel)})
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = path
    remainder.later_cells[:] = [source for _, source in request.cells]
    for number, source in request.cells:
        name = in_cell(path, number)
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
        del remainder.later_cells[0]
        exec(rewrite.compiled(source.encode(), name), vars(module))


def _run_magic(text: str, channel: Channel) -> None:
    head, _, body = text.partition("\n")
    name, *words = head.split()
    if name == "%cd" and words:
        os.chdir(os.path.expanduser(" ".join(words).strip("'\"")))
    elif name in ("%env", "%set_env") and len(pair := re.split("[= ]", " ".join(words), maxsplit=1)) == 2:
        os.environ[pair[0]] = pair[1]
    elif name in ("%%writefile", "%%file") and words:
        with Path(words[-1]).open("a" if len(words) > 1 and words[0].startswith("-") else "w") as stream:
            stream.write(body)
    elif _STARTS_A_JOB.search(text):
        advice = "Give memlint that command itself."
        channel.send(Gap(f"The program that {place_text(user_line())} starts was not run. {advice}", "blocks"))
    elif name.startswith("%%") and name[2:] not in _HOLD_NO_PYTHON.split():
        channel.send(Gap(f"The cell at {place_text(user_line())} was not run. Take its `{name}` out.", "blocks"))
    elif (is_shell := name.startswith("!") or name in _SHELL_MAGICS) and _changes_files(text):
        advice = "Run it yourself, and take it out."
        channel.send(
            Gap(f"The command at {place_text(user_line())} changes files, and was not run. {advice}", "blocks")
        )
    elif is_shell:
        channel.send(Gap("The notebook's shell commands were not run.", "caveat"))


def _changes_files(commands: str) -> bool:
    return any(_CHANGES_FILES.search(each) for each in commands.splitlines() if " install " not in each)
