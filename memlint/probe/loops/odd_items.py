"""Items that differ from a loop's first ones in what those had in common: a damaged record, another task's batch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_ITEMS_TO_LEARN = 3
_VISITS = 3
"""The first may set something up, and the next two show what each one keeps."""
_MOST_KINDS, _MOST_FIELDS, _DEEPEST, _MOST_WORDS = 200, 16, 3, 8
_Traits = dict[tuple[object, ...], object]


@dataclass
class _Kind:
    first_step: int
    period: int = 0
    visits: int = 0


class OddItems:
    """Of one pass."""

    def __init__(self) -> None:
        self._usual: _Traits = {}
        self._items_learnt = 0
        self._words: defaultdict[object, Counter[object]] = defaultdict(Counter)
        """How often each field has had each text, while those are few."""
        self._words_run: set[object] = set()
        self._kinds: dict[frozenset[object], _Kind] = {}

    def visit(self, item: Any, step: int) -> int:
        """For an item that is about to be run. Gives the steps between two of its kind, or 0."""
        self._words_run.update(_words_in(item))
        if self._items_learnt < _ITEMS_TO_LEARN:
            traits = dict(_traits(item))
            self._usual = dict(traits.items() & self._usual.items()) if self._items_learnt else traits
            self._items_learnt += 1
        if not (oddity := self._oddity(item)):
            return 0
        kind = self._kinds.setdefault(oddity, _Kind(step))
        kind.period, kind.visits = kind.period or step - kind.first_step, kind.visits + 1
        return kind.period

    def is_worth_a_visit(self, item: Any) -> bool:
        if sum(self._is_a_new_word(path, word) for path, word in _words_in(item)):
            return True
        if len(self._kinds) >= _MOST_KINDS or not (oddity := self._oddity(item)):
            return False
        return oddity not in self._kinds or self._kinds[oddity].visits < _VISITS

    def _is_a_new_word(self, path: object, word: object) -> bool:
        """In a field that takes only a few, as the kind of a request does."""
        if len(counts := self._words[path]) > _MOST_WORDS:
            return False
        counts[word] += 1
        return counts.total() > 2 * _MOST_WORDS and (path, word) not in self._words_run

    def _oddity(self, item: Any) -> frozenset[object]:
        traits = dict(_traits(item)) if self._usual else {}
        return frozenset((path, traits.get(path)) for path, usual in self._usual.items() if traits.get(path) != usual)


def _words_in(item: Any) -> list[tuple[object, object]]:
    return [(path, trait) for path, trait in _traits(item) if type(trait) is str]


def _traits(item: Any, path: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], object]]:
    kind = type(item)
    if kind in (int, bool, str) or item is None:
        yield path, item
    elif isinstance(shape := getattr(item, "shape", None), tuple) and all(type(each) is int for each in shape):
        yield path, (kind, len(shape))
        yield from (((*path, "shape", axis), size) for axis, size in enumerate(shape))
    elif isinstance(item, Mapping | tuple | list) and len(path) < _DEEPEST:
        yield path, (kind, len(item))
        if len(item) <= _MOST_FIELDS:
            for key, part in item.items() if isinstance(item, Mapping) else enumerate(item):
                yield from _traits(part, (*path, key))
    else:
        yield path, kind
