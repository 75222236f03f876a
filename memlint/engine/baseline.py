"""A stored count of known findings, so that only new ones fail."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from memlint.analysis.workspace import Workspace
from memlint.engine.atomic import is_stream, write_atomically
from memlint.engine.config import ConfigError
from memlint.engine.discovery import absolute
from memlint.engine.fingerprint import fingerprint
from memlint.findings import Finding
from memlint.source.decoding import decode_utf8, read_bytes
from memlint.source.document import SourceError

VERSION = 1


class Entry(NamedTuple):
    path: str
    code: str
    fingerprint: str


class Baseline:
    def __init__(self, file: Path, workspace: Workspace, *, may_be_new: bool = False) -> None:
        """Raises `ConfigError`."""
        self.file = file
        self._workspace = workspace
        self._root = workspace.project_root(absolute(file))
        stored = Path(os.path.realpath(file)) if may_be_new else file
        is_new = may_be_new and (is_stream(file) or not os.path.exists(stored) or not stored.stat().st_size)
        self._entries = Counter[Entry]() if is_new else read_entries(stored)
        self.counts = Counter[str]()
        """By fingerprint."""
        for entry, count in self._entries.items():
            self.counts[entry.fingerprint] += count

    def claim(self, finding: Finding, statement: str, claimed: Counter[str]) -> str | None:
        """The fingerprint of an entry that knows the finding and is not used up. It is counted in `claimed`."""
        is_listed = finding.fingerprint in self.counts
        keys = [finding.fingerprint] if is_listed else self._former_fingerprints(finding, statement)
        found = next((each for each in keys if claimed[each] < self.counts[each]), None)
        claimed.update([found] if found else [])
        return found

    def _former_fingerprints(self, finding: Finding, statement: str) -> Iterator[str]:
        """Its file may have been renamed, or its project may have got another root."""
        path = Path(finding.path)
        gone = self._gone.get(finding.code, {})
        namesakes = sorted(gone.get(path.name, ()), key=lambda each: Path(each).parent.name != path.parent.name)
        names = chain(self._names_by_place.get(path, ()), namesakes, *gone.values())
        for parts in (PurePosixPath(each).parts for each in names):
            yield from (fingerprint("/".join(parts[start:]), finding.code, statement) for start in range(len(parts)))

    def write(self, findings: Iterable[tuple[Finding, str]], was_checked: Callable[[Path, str], bool]) -> int:
        """Each finding comes with its statement. Returns how many old ones are kept, as they were not checked."""
        fresh, claimed, renamed = Counter[Entry](), Counter[str](), set[str | None]()
        for finding, statement in findings:
            fresh[Entry(self._name_of(Path(finding.path)), finding.code, finding.fingerprint)] += 1
            renamed |= {self.claim(finding, statement, claimed)} - {finding.fingerprint}
        kept = Counter[Entry]()
        for entry, count in self._entries.items():
            if entry.fingerprint not in renamed and not was_checked(place := self._place_of(entry), entry.code):
                kept[entry._replace(path=self._name_of(place)) if os.path.lexists(place) else entry] += count
        text = json.dumps({"version": VERSION, "findings": _as_json(fresh | kept)}, indent=2)
        write_atomically(self.file, f"{text}\n".encode(), durable=True)
        return (kept - fresh).total()

    def _name_of(self, path: Path) -> str:
        base = self._root if path.is_relative_to(self._root) else self._workspace.project_root(path)
        return path.relative_to(base).as_posix()

    def _place_of(self, entry: Entry) -> Path:
        """The file, or where it used to be."""
        places = [absolute(base / entry.path) for base in self._bases]
        return next((each for each in places if os.path.lexists(each)), places[0])

    @cached_property
    def _bases(self) -> list[Path]:
        """The folders that a stored path may start from."""
        here = Path.cwd()
        own = [self._root, absolute(self.file).parent]
        others = [self._workspace.project_root(here / "-"), here]
        return [*own, *others] if here.is_relative_to(self._root) else [*others, *own]

    @cached_property
    def _names_by_place(self) -> dict[Path, list[str]]:
        found: dict[Path, list[str]] = {}
        for entry in {each.path: each for each in self._entries}.values():
            found.setdefault(self._place_of(entry), []).append(entry.path)
        return found

    @cached_property
    def _gone(self) -> dict[str, dict[str, dict[str, None]]]:
        """The stored paths of files that no longer exist, by rule and file name."""
        missing = {
            name for place, names in self._names_by_place.items() if not os.path.lexists(place) for name in names
        }
        found: dict[str, dict[str, dict[str, None]]] = {}
        for path, code, _ in self._entries:
            if path in missing:
                found.setdefault(code, {}).setdefault(PurePosixPath(path).name, {})[path] = None
        return found


def read_entries(path: Path) -> Counter[Entry]:
    try:
        document = json.loads(decode_utf8(read_bytes(path, limit=None)))
        version = document["version"]
        if isinstance(version, int) and version > VERSION:
            raise ConfigError(f"the baseline {path} has version {version}; upgrade memlint to read it")
        return Counter(
            {
                Entry(str(name), str(entry.get("code", "")), key): int(count)
                for key, entry in document["findings"].items()
                for name, count in entry.get("paths", {entry.get("path", ""): entry["count"]}).items()
            }
        )
    except SourceError as error:
        hint = "" if path.exists() else f"; create it with `memlint check --write-baseline {path}`"
        raise ConfigError(f"the baseline {path} {'cannot be read: ' * (error.kind != 'io')}{error}{hint}") from None
    except json.JSONDecodeError as error:
        raise ConfigError(f"the baseline {path} is not valid JSON: {error.msg} at line {error.lineno}") from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        raise ConfigError(f"{path} is not a memlint baseline") from None


def is_baseline(path: Path) -> bool:
    try:
        return read_entries(path) is not None
    except ConfigError:
        return False


def _as_json(entries: Counter[Entry]) -> dict[str, dict[str, Any]]:
    """Files of two projects that share a baseline can have one fingerprint. `paths` then gives the count of each."""
    shares: dict[tuple[str, str], dict[str, int]] = {}
    for entry, count in sorted(entries.items()):
        shares.setdefault((entry.fingerprint, entry.code), {})[entry.path] = count
    found: dict[str, dict[str, Any]] = {}
    for (key, code), paths in shares.items():
        found[key] = {"code": code, "count": sum(paths.values()), "path": min(paths)}
        if len(paths) > 1:
            found[key]["paths"] = paths
    return found
