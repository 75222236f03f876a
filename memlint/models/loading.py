"""Reads a model's file. A model is data: nothing in it is run."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from memlint.models.patterns import Pattern
from memlint.models.schema import Kind, Tag

VERSION = 1
_Reader = Callable[[Any], object]
_Member = TypeVar("_Member", bound=Enum)


class ModelError(Exception):
    """It names the key."""


class Row(NamedTuple):
    pattern: Pattern
    fields: dict[str, Any]


@dataclass
class Model:
    """One file."""

    aliases: dict[str, str] = field(default_factory=dict)
    calls: list[Row] = field(default_factory=list)
    methods: list[Row] = field(default_factory=list)
    hooks: list[Row] = field(default_factory=list)


def parse_model(text: str) -> Model:
    import tomli

    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"not valid TOML: {error}") from None
    version = document.pop("version", None)
    if type(version) is not int or version != VERSION:
        raise ModelError(f"`version` must be {VERSION}" + ", and is missing" * (version is None))
    model = Model()
    for name, table in document.items():
        if name != "aliases" and name not in _KEYS:
            raise ModelError(f"unknown table `{name}`{_nearest(name, ['aliases', *_KEYS])}")
        if not isinstance(table, dict):
            raise ModelError(f"`{name}` must be a table")
        if name == "aliases":
            model.aliases = {key: _read(f'aliases."{key}"', _text, each) for key, each in table.items()}
        else:
            setattr(model, name, [_row(name, key, each) for key, each in table.items()])
    return model


def _row(table: str, key: str, given: object) -> Row:
    place, readers = f'{table}."{key}"', _KEYS[table]
    if not isinstance(given, dict):
        raise ModelError(f"`{place}` must be a table")
    for name, value in given.items():
        if isinstance(value, dict):
            raise ModelError(f'`{table}.{key}.{name}`: put a dotted name in quotes, as in [{table}."{key}.{name}"]')
        if name not in readers:
            raise ModelError(f"`{place}`: unknown key `{name}`{_nearest(name, readers)}")
    if table == "hooks" and key.count(".") < 2:
        raise ModelError(f"`{place}` must name a method in full, as in `package.Class.method`")
    fields = {name.replace("-", "_"): _read(f"{place}.{name}", readers[name], each) for name, each in given.items()}
    return Row(_read(place, Pattern, key), fields)


def _read(place: str, reader: _Reader, value: object) -> Any:
    try:
        return reader(value)
    except ValueError as error:
        raise ModelError(f"`{place}`: {error}") from None


def _nearest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    nearest = difflib.get_close_matches(word[:100], choices, n=1)
    return f"; did you mean `{nearest[0]}`?" if nearest else f"; use one of {', '.join(choices)}"


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it must be true or false")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("it must be a string")
    return value


def _argument(value: object) -> int | str:
    if not isinstance(value, str) and (type(value) is not int or value < 0):
        raise ValueError("each item must be a position from 0, or a keyword")
    return value


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (text := _text(value)) not in choices:
            raise ValueError(f"unknown value `{text}`{_nearest(text, choices)}")
        return text

    return read


def _member_of(members: type[_Member]) -> Callable[[object], _Member]:
    read = _one_of(*(each.value for each in members))
    return lambda value: members(read(value))


def _list_of(read: _Reader) -> Callable[[object], tuple[object, ...]]:
    def read_all(value: object) -> tuple[object, ...]:
        if not isinstance(value, list):
            raise ValueError("it must be a list")
        return tuple(map(read, value))

    return read_all


_OF_A_CALL: Mapping[str, _Reader] = {
    "returns": _member_of(Kind),
    "type": _text,
    **dict.fromkeys(("passes", "keeps", "sums", "differentiates", "repeats", "applies"), _list_of(_argument)),
    **dict.fromkeys(("passes-all", "grad", "forward", "eval", "frozen", "clears"), _flag),
    **dict.fromkeys(("unless", "recognised-by"), _list_of(_text)),
    "tags": _list_of(_member_of(Tag)),
}
_KEYS: Mapping[str, Mapping[str, _Reader]] = {
    "calls": _OF_A_CALL,
    "methods": _OF_A_CALL,
    "hooks": {
        "grad": _flag,
        "each": _one_of("step", "epoch", "run"),
        "differentiates": _one_of("return", "nothing"),
        "once": _flag,
        "arguments": _list_of(_member_of(Kind)),
        "after": _text,
    },
}
