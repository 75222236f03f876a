"""The calls that rewritten code makes, in the form that changes nothing."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from ..patching import Function
from .sources import Place

HOOKS = "__memlint__"
TESTS: dict[str, Function] = {
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "In": lambda item, group: item in group,
    "NotIn": lambda item, group: item not in group,
}


class Hooks:
    """What rewritten code calls. These change nothing; they serve until torch is imported, and in loaders' workers."""

    ignored: object = None

    def __reduce__(self) -> tuple[type[Hooks], tuple[()]]:
        """dill pickles what a function refers to, and from the listening hooks it would get to every tensor."""
        return Hooks, ()

    def over(self, place: Place, iterable: Any) -> Any:
        return iterable

    def counted(self, iterable: Any) -> Any:
        return iterable

    def counted_without_end(self, iterable: Any) -> Any:
        return iterable

    def longest_first(self, lengths: Any) -> Any:
        return lengths

    def times(self, place: Place, outcome: Any) -> Iterable[int]:
        return range(bool(outcome))

    def rounds(self, place: Place) -> Iterator[None]:
        return repeat(None)

    def gathered(self, place: Place, items: Any) -> Any:
        return items

    def compare(self, place: Place, test: str, left: Any, right: Any) -> Any:
        return TESTS[test](left, right)

    def remainder(self, place: Place, test: str, value: Any, modulus: Any, wanted: Any) -> Any:
        return TESTS[test](value % modulus, wanted)

    def known_remainder(self, place: Place, test: str, value: Any, modulus: Any, left: Any, right: Any) -> Any:
        """`left` was `value % modulus` when it was assigned."""
        is_so = type(value) is type(modulus) is type(left) is int and modulus > 0 and value % modulus == left
        return self.remainder(place, test, value, modulus, right) if is_so else self.compare(place, test, left, right)

    def truth(self, place: Place, value: Any) -> Any:
        return value

    def asserted(self, claim: Any) -> Any:
        return claim

    def attempt(self, place: Place, has_failed: bool) -> None:
        pass

    def selection(self, place: Place, items: Any) -> Any:
        self.attempt(place, has_failed=False)
        return items

    def formula(self, place: Place, value: Any) -> Any:
        return value

    def capped(self, place: Place, function: Function, left: Any, right: Any) -> Any:
        return function(left, right)

    def window(self, value: Any) -> Any:
        return value

    def first(self, function: Function, items: Any, count: Any) -> Any:
        return function(items, count)

    def keeping(self, iterators: Any) -> Any:
        return iterators

    def expired(self, collection: Any, key: Any, default: Any) -> Any:
        return collection.pop(key, default)


def use(hooks: Hooks) -> None:
    setattr(builtins, HOOKS, hooks)
