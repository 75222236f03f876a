"""A stored count of known findings, so that only new ones fail."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from memlint.engine.atomic import write_atomically
from memlint.engine.config import ConfigError
from memlint.findings import Finding
from memlint.source.decoding import decode, read_bytes
from memlint.source.document import SourceError

VERSION = 1


def read_baseline(path: Path) -> Counter[str]:
    try:
        document = json.loads(decode(read_bytes(path, any_size=True), "utf-8-sig"))
        version = document["version"]
        if isinstance(version, int) and version > VERSION:
            raise ConfigError(f"the baseline {path} has version {version}; upgrade memlint to read it")
        return Counter({key: int(entry["count"]) for key, entry in document["findings"].items()})
    except SourceError as error:
        hint = "" if path.exists() else f"; create it with `memlint check --write-baseline {path}`"
        raise ConfigError(f"the baseline {path} {error.message}{hint}") from None
    except json.JSONDecodeError as error:
        raise ConfigError(f"the baseline {path} is not valid JSON: {error.msg} at line {error.lineno}") from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        raise ConfigError(f"{path} is not a memlint baseline") from None


def write_baseline(path: Path, findings: Iterable[Finding]) -> None:
    """`code` and `path` are there for people; only the fingerprint and the count are read back."""
    if path.is_file() and path.stat().st_size and b'"findings"' not in path.read_bytes():
        raise ConfigError(f"{path} exists and is not a memlint baseline, so it was left alone")
    entries: dict[str, dict[str, object]] = {}
    counts: Counter[str] = Counter()
    for finding in sorted(findings, key=lambda each: (each.path, each.code, each.fingerprint)):
        counts[finding.fingerprint] += 1
        entries[finding.fingerprint] = {
            "code": finding.code,
            "count": counts[finding.fingerprint],
            "path": finding.path,
        }
    text = json.dumps({"version": VERSION, "findings": entries}, indent=2)
    write_atomically(path, f"{text}\n".encode(), durable=True)
