"""Keeps reports and baselines from replacing a file that the user wrote."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from memlint.cli.group import Failure
from memlint.engine.atomic import is_stream
from memlint.engine.baseline import is_baseline
from memlint.engine.config import CONFIG_FILES

_SOURCE_OR_CONFIGURATION = re.compile(
    r".*\.(py[iwx]?|pxd|ipynb|(ba|z)?sh|slurm|sbatch|c|cc|cpp|cuh?|h|hpp|m|prototxt|toml|cfg|conf|ini|gin|jsonnet|lock)"
    r"|\.(?!memlint)[\w-]+|makefile|dockerfile|pipfile|cmakelists\.txt|(requirements|constraints).*\.txt"
)
_SETTINGS = re.compile(rb"""\s*(\{\s*"|---\s*\n|#|[\w-]+:\s)""")
"""How a JSON or YAML file starts."""
_OWN_JSON = re.compile(rb"""\s*\{\s*"(\$schema": "[^"]*sarif|version": \d+,\s*"(files_checked|estimate|findings)")""")


def refuse_to_overwrite(file: Path | None, inputs: Iterable[str | Path | None] = ()) -> None:
    """Source, configuration, and the files that the command was given."""
    if file is None or is_stream(file):
        return
    target = Path(os.path.realpath(file))
    names = {file.name.lower(), target.name.lower()}
    is_given = any(each and os.path.realpath(each) == str(target) for each in inputs)
    is_users = os.path.exists(target) and (is_given or _is_users_own(target, names))
    if is_users or not names.isdisjoint(CONFIG_FILES):
        raise Failure(f"{file} is a source or configuration file, so it was left alone; name another file")


def refuse_as_report(file: Path | None, inputs: Iterable[str | Path | None] = ()) -> None:
    refuse_to_overwrite(file, inputs)
    if file is not None and not is_stream(file) and is_baseline(Path(os.path.realpath(file))):
        raise Failure(f"{file} is a baseline, so it was left alone; `--write-baseline` updates it")


def _is_users_own(file: Path, names: set[str]) -> bool:
    try:
        with file.open("rb") as stream:
            start = stream.read(200).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        start = b""
    is_settings = any(each.endswith((".json", ".yaml", ".yml")) for each in names) and bool(_SETTINGS.match(start))
    is_settings = is_settings and not _OWN_JSON.match(start)
    is_known = any(map(_SOURCE_OR_CONFIGURATION.fullmatch, names))
    return is_known or is_settings or start.startswith(b"#!") or ".git" in file.parts
