"""Outcomes, trees and the index's records on disk. Whatever goes wrong here is a miss, never a failure."""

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
from memlint.source.nodes import Tree
from memlint.source.packing import packed, unpacked

_KEPT_UNUSED_SECONDS = 30 * 24 * 3600
_FINDING_PACKAGES = ("source", "models", "analysis", "rulekit", "rules", "engine")
_PREFIX = "results-"
_OWNER_ONLY = 0o700
"""Entries hold the names and literals of code that others may not be allowed to read."""
_Entry = TypeVar("_Entry")


class Cache:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        base = Path(os.environ.get("MEMLINT_CACHE_DIR") or _users_cache_folder())
        self._folder = base / f"{_PREFIX}{_build_digest()}"

    def load(self, path: Path, models: tuple[str, ...]) -> Outcome | None:
        outcome = self._read_json(_key(path, models), Outcome.from_json)
        return outcome if outcome is not None and self._inputs.are_current(outcome.inputs) else None

    def store(self, path: Path, models: tuple[str, ...], outcome: Outcome) -> None:
        if outcome.inputs:
            self._write(_key(path, models), json.dumps(outcome.to_json()).encode())

    def load_record(self, digest: str) -> FileRecord | None:
        return self._read_json(digest.encode(), FileRecord.from_json)

    def store_record(self, digest: str, record: FileRecord) -> None:
        self._write(digest.encode(), json.dumps(record.to_json()).encode())

    def load_tree(self, path: Path, digest: str) -> Tree | None:
        written_for, _, data = (self._read(_tree_key(path)) or b"").partition(b"\n")
        return unpacked(data) if written_for == digest.encode() else None

    def store_tree(self, path: Path, digest: str, tree: Tree) -> None:
        """Trees are large, so each takes the place of the file's last one."""
        self._write(_tree_key(path), digest.encode() + b"\n" + packed(tree))

    def _read_json(self, key: bytes, build: Callable[[Any], _Entry]) -> _Entry | None:
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return build(json.loads(self._read(key) or b""))
        return None

    def _read(self, key: bytes) -> bytes | None:
        with suppress(OSError):
            checksum, _, payload = (self._folder / _digest(key)).read_bytes().partition(b"\n")
            return payload if checksum == _digest(key + payload).encode() else None
        return None

    def _write(self, key: bytes, payload: bytes) -> None:
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
                self._remove_old_builds()
            write_atomically(self._folder / _digest(key), _digest(key + payload).encode() + b"\n" + payload)

    def _remove_old_builds(self) -> None:
        for folder in self._folder.parent.glob(_PREFIX + "[0-9a-f]" * 32):
            if time.time() - folder.stat().st_mtime > _KEPT_UNUSED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _users_cache_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("memlint")


def _key(path: Path, models: tuple[str, ...]) -> bytes:
    return b"\0".join([os.fsencode(path), *(each.encode() for each in models)])


def _tree_key(path: Path) -> bytes:
    return b"tree\0" + os.fsencode(path)


def _build_digest() -> str:
    """Of the code that finds things, so that neither an upgrade nor an edit serves old results."""
    tops = [each for name in _FINDING_PACKAGES for each in importlib.import_module(f"memlint.{name}").__path__]
    files = sorted(os.path.join(folder, each) for top in tops for folder, _, names in os.walk(top) for each in names)
    code = [Path(each).read_bytes() for each in files if each.endswith((".py", ".toml"))]
    return _digest(b"".join([sys.version.encode(), *code]))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
