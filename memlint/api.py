"""The Python interface."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from memlint.engine.config import ConfigError, Configuration, Overrides
from memlint.engine.discovery import absolute
from memlint.engine.session import Session
from memlint.findings import Finding, Report

__all__ = ["ConfigError", "Finding", "Report", "check", "check_source"]
_Path = str | os.PathLike[str]


def check(
    paths: _Path | Iterable[_Path],
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    config: _Path | None = None,
    isolated: bool = False,
) -> Report:
    """Check files and folders, in this process and without the cache.

    Raises `ConfigError` for bad configuration or an unknown rule, and `FileNotFoundError` for a missing path.
    """
    named = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    overrides = Overrides(select=_rules(select), ignore=_rules(ignore) or ())
    session = Session(Configuration(overrides, Path(config) if config is not None else None, isolated=isolated))
    session.check_paths([Path(each) for each in named])
    return session.report()


def check_source(
    text: str, *, path: _Path | None = None, select: Iterable[str] | None = None, ignore: Iterable[str] | None = None
) -> Report:
    """Check text. With a path, it stands in for that file, in that project and with its configuration."""
    overrides = Overrides(select=_rules(select), ignore=_rules(ignore) or ())
    session = Session(Configuration(overrides, isolated=path is None))
    session.check_text(text, absolute(Path(path)) if path is not None else None)
    return session.report()


def _rules(selectors: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if selectors is None else (selectors,) if isinstance(selectors, str) else tuple(selectors)
