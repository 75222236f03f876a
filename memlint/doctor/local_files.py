"""Finds the files of a traceback here, also where it was printed on another machine."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from memlint.source.document import SourceError
from memlint.source.loading import read_source, text_of

_MOST_FILES = 20


def local_files(named: list[str], quoted: Mapping[str, Collection[str]]) -> dict[str, Path]:
    """Many projects have a `train.py`, so a file under another path must hold one of the lines that are quoted."""
    found = {}
    for name in named[:_MOST_FILES]:
        parts = [each for each in re.split(r"[/\\]", name) if each]
        endings = filter(os.path.isfile, (os.path.join(*parts[start:]) for start in range(len(parts))))
        namesakes = (each for each in endings if name not in quoted or _holds_any(Path(each), quoted[name]))
        if (path := name if os.path.isfile(name) else next(namesakes, None)) is not None:
            found[name] = Path(path)
    return found


def _holds_any(path: Path, lines: Collection[str]) -> bool:
    try:
        text = text_of(path, read_source(path))
    except SourceError:
        return True  # the check of it says why it cannot be read
    return any(each in text for each in lines)
