"""Outcomes and the index's records on disk, as JSON. Whatever goes wrong here is a miss, never a failure."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from memlint.analysis.index.records import FileRecord
from memlint.engine.atomic import write_atomically
from memlint.engine.inputs import Inputs
from memlint.engine.outcome import Outcome

_KEPT_UNUSED_SECONDS = 30 * 24 * 3600
_FINDING_PACKAGES = ("source", "models", "analysis", "rulekit", "rules", "engine")
_PREFIX = "results-"
_Entry = TypeVar("_Entry")


class Cache:
    def __init__(self, inputs: Inputs) -> None:
        import platformdirs

        self._inputs = inputs
        base = Path(os.environ.get("MEMLINT_CACHE_DIR") or platformdirs.user_cache_dir("memlint"))
        self._folder = base / f"{_PREFIX}{_build_digest()}"

    def load(self, path: Path, models: tuple[str, ...]) -> Outcome | None:
        outcome = self._read(_key(path, models), Outcome.from_json)
        return outcome if outcome is not None and self._inputs.are_current(outcome.inputs) else None

    def store(self, path: Path, models: tuple[str, ...], outcome: Outcome) -> None:
        if outcome.inputs:
            self._write(_key(path, models), outcome.to_json())

    def load_record(self, digest: str) -> FileRecord | None:
        return self._read(digest.encode(), FileRecord.from_json)

    def store_record(self, digest: str, record: FileRecord) -> None:
        self._write(digest.encode(), record.to_json())

    def _read(self, key: bytes, build: Callable[[Any], _Entry]) -> _Entry | None:
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            checksum, _, payload = (self._folder / f"{_digest(key)}.json").read_bytes().partition(b"\n")
            if checksum.decode() == _digest(key + payload):
                return build(json.loads(payload))
        return None

    def _write(self, key: bytes, content: object) -> None:
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
                self._remove_old_builds()
            payload = json.dumps(content).encode()
            write_atomically(self._folder / f"{_digest(key)}.json", _digest(key + payload).encode() + b"\n" + payload)

    def _remove_old_builds(self) -> None:
        for folder in self._folder.parent.glob(_PREFIX + "[0-9a-f]" * 32):
            if time.time() - folder.stat().st_mtime > _KEPT_UNUSED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _key(path: Path, models: tuple[str, ...]) -> bytes:
    return b"\0".join([os.fsencode(path), *(each.encode() for each in models)])


def _build_digest() -> str:
    """Of the code that finds things, so that neither an upgrade nor an edit serves old results."""
    folders = [Path(each) for name in _FINDING_PACKAGES for each in importlib.import_module(f"memlint.{name}").__path__]
    files = [file for folder in folders for file in sorted(folder.rglob("*")) if file.suffix in (".py", ".toml")]
    return _digest(b"".join([sys.version.encode(), *(each.read_bytes() for each in files)]))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
