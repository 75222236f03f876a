"""Outcomes on disk, as JSON. Whatever goes wrong here is a miss, never a failure."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from memlint.engine.atomic import write_atomically
from memlint.engine.inputs import Inputs
from memlint.engine.outcome import Outcome

_KEPT_UNUSED_SECONDS = 30 * 24 * 3600
_FINDING_PACKAGES = ("source", "knowledge", "analysis", "rulekit", "rules", "engine")
_PREFIX = "results-"


class Cache:
    def __init__(self, inputs: Inputs) -> None:
        import platformdirs

        self._inputs = inputs
        base = Path(os.environ.get("MEMLINT_CACHE_DIR") or platformdirs.user_cache_dir("memlint"))
        self._folder = base / f"{_PREFIX}{_build_digest()}"

    def load(self, path: Path) -> Outcome | None:
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            checksum, _, payload = self._entry(path).read_bytes().partition(b"\n")
            if checksum.decode() == _digest(os.fsencode(path) + payload):
                outcome = Outcome.from_json(json.loads(payload))
                return outcome if self._inputs.are_current(outcome.inputs) else None
        return None

    def store(self, path: Path, outcome: Outcome) -> None:
        if not outcome.inputs:
            return
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
                self._remove_old_builds()
            payload = json.dumps(outcome.to_json()).encode()
            write_atomically(self._entry(path), _digest(os.fsencode(path) + payload).encode() + b"\n" + payload)

    def _entry(self, path: Path) -> Path:
        return self._folder / f"{_digest(os.fsencode(path))}.json"

    def _remove_old_builds(self) -> None:
        for folder in self._folder.parent.glob(_PREFIX + "[0-9a-f]" * 32):
            if time.time() - folder.stat().st_mtime > _KEPT_UNUSED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _build_digest() -> str:
    """Of the code that finds things, so that neither an upgrade nor an edit serves old results."""
    folders = [Path(each) for name in _FINDING_PACKAGES for each in importlib.import_module(f"memlint.{name}").__path__]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    return _digest(b"".join([sys.version.encode(), *(each.read_bytes() for each in files)]))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
