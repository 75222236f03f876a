"""Finds and reads the configuration that applies to a file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memlint.engine import catalogue
from memlint.engine.globs import Globs
from memlint.findings import SEVERITIES
from memlint.models.loading import ModelError, parse_model
from memlint.source.decoding import decode_utf8, read_bytes
from memlint.source.document import SourceError, with_plain_line_ends

CONFIG_FILES = ("memlint.toml", "pyproject.toml")
DEFAULT_EXCLUDE = (".*", "__pycache__", "__pypackages__", "node_modules", "site-packages")
_OUTPUT_FOLDERS = frozenset({"build", "dist", "wandb"})
_LISTS = ("select", "extend-select", "ignore", "exclude", "extend-exclude", "models")
_TYPES: dict[str, tuple[type, str]] = {
    **dict.fromkeys(_LISTS, (list, "a list of strings")),
    "force-exclude": (bool, "true or false"),
    "per-file-ignores": (dict, "a table from glob to a list of rules"),
    "severity": (dict, "a table from rule to level"),
    "fail-on": (str, "a level"),
    "baseline": (str, "a path"),
}
KEYS = tuple(_TYPES)


class ConfigError(Exception):
    """The configuration, or an argument that stands for part of it, is not valid."""


@dataclass(frozen=True)
class Overrides:
    """What was given on the command line."""

    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] | None = None
    extend_exclude: tuple[str, ...] = ()
    force_exclude: bool | None = None
    fail_on: str | None = None
    baseline: Path | None = None


@dataclass(frozen=True)
class Settings:
    selected: frozenset[str]
    exclusions: tuple[Globs, ...]
    force_exclude: bool
    fail_on: str
    baseline: Path | None
    output_folders: frozenset[str]
    """The names of folders that are skipped unless they hold source."""
    per_file_ignores: tuple[tuple[Globs, frozenset[str]], ...] = ()
    severities: Mapping[str, str] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    """The texts of the user's own."""

    def selected_for(self, path: Path) -> frozenset[str]:
        return self.selected.difference(*(codes for globs, codes in self.per_file_ignores if globs.cover(path)))


class Configuration:
    def __init__(self, overrides: Overrides, file: Path | None = None, *, isolated: bool = False) -> None:
        if file is not None and isolated:
            raise ConfigError("`--config` and `--isolated` cannot be used together")
        if overrides.select == () and not overrides.extend_select:  # most often a shell variable that is not set
            raise ConfigError("`--select` names no rule; `memlint rule` lists them, and `ALL` stands for all")
        self._overrides = overrides
        self._defaults = _settings({}, Path.cwd(), overrides)
        self._by_folder: dict[Path, Settings] = {}
        self._fixed = self._defaults if isolated else None
        if file is not None:
            self._fixed = self._from_file(file.absolute(), is_named=True)
            if self._fixed is None:
                raise ConfigError(f"{file} has no [tool.memlint] table")

    def for_folder(self, folder: Path) -> Settings:
        if self._fixed is not None:
            return self._fixed
        if folder not in self._by_folder:
            own = next(filter(None, (self._from_file(folder / name) for name in CONFIG_FILES)), None)
            self._by_folder[folder] = own or (
                self._defaults if folder == folder.parent else self.for_folder(folder.parent)
            )
        return self._by_folder[folder]

    def _from_file(self, path: Path, *, is_named: bool = False) -> Settings | None:
        try:
            if not is_named and not _is_file(path):
                return None
            table = _read_table(path)
            return None if table is None else _settings(_validated(table), path.parent, self._overrides)
        except (ConfigError, SourceError) as error:
            raise ConfigError(f"{path}: {error}") from None


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _read_table(path: Path) -> object:
    data, is_shared = read_bytes(path), path.name == "pyproject.toml"
    if is_shared and not re.search(rb"tool\W+memlint|^\W*memlint\W*[=.]", data.replace(b"\0", b""), re.MULTILINE):
        return None  # another tool's mistakes are not ours to report
    import tomli

    try:
        document = tomli.loads(with_plain_line_ends(decode_utf8(data)))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None
    tool = document.get("tool")
    nested = tool.get("memlint") if isinstance(tool, dict) else None
    return nested if is_shared or nested is not None else document


def _validated(table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ConfigError("[tool.memlint] must be a table")
    for key, value in table.items():
        if key not in _TYPES:
            raise ConfigError(
                f"unknown key `{key}`{catalogue.suggestion(key, _TYPES) or '; the keys are ' + ', '.join(KEYS)}"
            )
        kind, expected = _TYPES[key]
        lists = (
            [value]
            if key in _LISTS
            else value.values()
            if key == "per-file-ignores" and isinstance(value, dict)
            else []
        )
        if not isinstance(value, kind) or not all(map(_is_list_of_strings, lists)):
            raise ConfigError(f"`{key}` must be {expected}")
    for level in [*table.get("severity", {}).values(), table.get("fail-on", "warning")]:
        if level not in SEVERITIES:
            raise ConfigError(f"unknown level `{level}`; use error, warning or note")
    return table


def _is_list_of_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _settings(table: Mapping[str, Any], folder: Path, overrides: Overrides) -> Settings:
    selected = _apply(
        frozenset(), [*table.get("select", ["ALL"]), *table.get("extend-select", ())], table.get("ignore", ())
    )
    if overrides.select is not None:
        selected = frozenset()
    selected = _apply(selected, [*(overrides.select or ()), *overrides.extend_select], overrides.ignore)
    configured = table.get("exclude", DEFAULT_EXCLUDE) if overrides.exclude is None else ()
    exclusions = (
        _globs([*configured, *table.get("extend-exclude", ())], folder),
        _globs([*(overrides.exclude or ()), *overrides.extend_exclude], Path.cwd()),
    )
    levels = sorted(table.get("severity", {}).items(), key=lambda entry: -len(_codes([entry[0]])))
    return Settings(
        selected=selected,
        exclusions=exclusions,
        output_folders=frozenset() if "exclude" in table or overrides.exclude is not None else _OUTPUT_FOLDERS,
        force_exclude=table.get("force-exclude", False) if overrides.force_exclude is None else overrides.force_exclude,
        fail_on=overrides.fail_on or table.get("fail-on", "warning"),
        baseline=overrides.baseline or (folder / table["baseline"] if "baseline" in table else None),
        per_file_ignores=tuple(
            (_globs([glob], folder), _codes(rules)) for glob, rules in table.get("per-file-ignores", {}).items()
        ),
        severities={code: level for selector, level in levels for code in _codes([selector])},
        models=tuple(_model_text(folder / each) for each in table.get("models", ())),
    )


def _model_text(path: Path) -> str:
    try:
        parse_model(text := with_plain_line_ends(decode_utf8(read_bytes(path))))
    except (ModelError, SourceError, ValueError) as error:
        raise ConfigError(f"the model {path}: {error}") from None
    return text


def _apply(selected: frozenset[str], select: Iterable[str], ignore: Iterable[str]) -> frozenset[str]:
    """The narrower selector wins, and `ignore` wins a tie."""
    steps = [(_codes([each]), True) for each in select] + [(_codes([each]), False) for each in ignore]
    for codes, is_selected in sorted(steps, key=lambda step: -len(step[0])):
        selected = selected | codes if is_selected else selected - codes
    return selected


def _codes(selectors: Iterable[str]) -> frozenset[str]:
    found: set[str] = set()
    for selector in selectors:
        if not (codes := catalogue.codes_for(selector)):
            raise ConfigError(catalogue.unknown_rule(selector))
        found |= codes
    return frozenset(found)


def _globs(patterns: list[str], folder: Path) -> Globs:
    try:
        return Globs(patterns, folder)
    except (ValueError, re.error) as error:
        raise ConfigError(f"not a valid glob: {error}") from None
