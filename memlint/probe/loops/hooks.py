"""What the rewritten code of the user calls while the probe listens."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, repeat
from typing import Any

import torch

from .. import places
from ..patching import Function
from .conditions import Condition
from .director import Director
from .items import First, Items
from .loaders import Loaders
from .progress import fill, memos, note_lag
from .rewrite import SOURCES, TESTS, Hooks, Place, TestSource
from .user_loops import UserLoop
from .windows import Front

_MOST_MARKS = 100
_NUMBERS = (int, float)
_UNKNOWN = TestSource()


class ListeningHooks(Hooks):
    def __init__(self, director: Director, loaders: Loaders) -> None:
        self._director, self._loaders = director, loaders
        self._skipped: dict[Place, tuple[int, int]] = {}
        """Of each comprehension that was cut: the steps that were run, and those that were not."""

    def over(self, place: Place, iterable: Any) -> Any:
        if not self._director.is_listening or place not in SOURCES.loops or type(iterable) is str:
            return iterable
        return self._drive(place, iterable, is_while=False)

    def rounds(self, place: Place) -> Iterator[None]:
        if not self._director.is_listening or place not in SOURCES.loops:
            return repeat(None)
        return self._drive(place, repeat(None), is_while=True)

    def gathered(self, place: Place, items: Any) -> Any:
        run, skipped = self._skipped.pop(place, (0, 0))
        if skipped and len(items) >= run:
            fill(items, len(items) // run, skipped, self._director.tracker)
        return items

    def compare(self, place: Place, test: str, left: Any, right: Any) -> Any:
        if not self._director.thread.stack:
            return TESTS[test](left, right)
        if test in ("In", "NotIn"):
            if isinstance(right, dict) and SOURCES.tests.get(place, _UNKNOWN).fills_in:
                memos.add(id(right))
            is_milestone = type(left) is int and _are_marks(right)
            return self._decide(place, test, left, 0, tuple(right)) if is_milestone else TESTS[test](left, right)
        source = SOURCES.tests.get(place, _UNKNOWN)
        if type(left) in _NUMBERS and type(right) in _NUMBERS and abs(left) < 1e30 > abs(right):
            outcome = self._decide(place, test, left - right, 0, None)
            if (known := self._director.conditions.get(place)) is not None:
                known.operands = left, right
                known.is_by_chance |= source.is_chance and type(left - right) is float
            return outcome
        outcome = TESTS[test](left, right)
        is_by_chance = source.guards_calls if _is_scalar(outcome) else source.is_chance and isinstance(left, float)
        return self._by_chance(place, test, outcome) if is_by_chance else outcome

    def truth(self, place: Place, value: Any) -> Any:
        if type(value) is int:
            return self.compare(place, "NotEq", value, 0)
        is_by_chance = _is_scalar(value) and SOURCES.tests.get(place, _UNKNOWN).guards_calls
        return self._by_chance(place, "NotEq", value) if is_by_chance and self._director.thread.stack else value

    def remainder(self, place: Place, test: str, value: Any, modulus: Any, wanted: Any) -> Any:
        are_whole = type(value) is int and type(modulus) is int and type(wanted) is int and 0 <= wanted < modulus
        if not are_whole or not self._director.thread.stack:
            return TESTS[test](value % modulus, wanted)
        return self._decide(place, test, value - wanted, modulus, None)

    def window(self, value: Any) -> Any:
        return Front(value) if type(value) is torch.Tensor and self._director.thread.stack else value

    def first(self, function: Function, items: Any, count: Any) -> Any:
        return (
            First(items, count) if function is islice and type(count) is int and count >= 0 else function(items, count)
        )

    def expired(self, collection: Any, key: Any, default: Any) -> Any:
        if isinstance(collection, dict) and type(key) is int and self._director.thread.stack:
            note_lag(collection, key)
        return collection.pop(key, default)

    def _by_chance(self, place: Place, test: str, value: object) -> bool:
        condition = self._condition(place, test, 0)
        condition.is_by_chance = True
        outcome, condition.forced = bool(value if condition.forced is None else condition.forced), None
        self._note(condition, outcome)
        return outcome

    def _drive(self, place: Place, iterable: Any, *, is_while: bool) -> Iterator[Any]:
        director, source = self._director, SOURCES.loops[place]
        line = source.line if places.is_users(source.line[0]) else places.user_line()
        current = director.begin(director.loop((place, line), line))
        try:
            items = Items(director, self._loaders, current, iterable, is_while=is_while)
        except BaseException:
            director.end(current)
            raise
        del iterable
        driver = UserLoop(director, self._loaders, current, source, items)
        with items.in_reach():
            yield from driver.steps()
        if driver.skipped:
            self._skipped[place] = current.steps_run, driver.skipped

    def _decide(self, place: Place, test: str, raw: float, modulus: int, marks: tuple[int, ...] | None) -> bool:
        director = self._director
        is_heard = place in SOURCES.tests and not director.thread.is_loading and director.thread.stack[0].is_heard
        condition = self._condition(place, test, modulus) if is_heard else None
        value = raw if condition is None else condition.value_of(raw)
        outcome: bool = TESTS[test](value % modulus if modulus else value, 0 if marks is None else marks)
        if condition is None:
            return outcome
        if condition.source.is_streak:  # a trial's losses do not fall, which must not end its loop
            condition.first_outcome = outcome if condition.first_outcome is None else condition.first_outcome
            is_recurring = condition.source.restarts_streak
            return self._by_chance(place, test, condition.first_outcome) if is_recurring else condition.first_outcome
        outcome, condition.forced = outcome if condition.forced is None else condition.forced, None
        condition.modulus, condition.marks = modulus, marks or (0,)
        self._note(condition, outcome)
        director.on_condition(condition, value, outcome)
        return outcome

    def _note(self, condition: Condition, outcome: bool) -> None:
        innermost = next((each for each in reversed(self._director.thread.stack) if each.repeats), None)
        condition.is_always_true &= outcome
        condition.last_step = (innermost.number, innermost.index) if innermost else (0, 0)

    def _condition(self, place: Place, test: str, modulus: int) -> Condition:
        conditions = self._director.conditions
        if place not in conditions:
            conditions[place] = Condition(place, SOURCES.tests[place], test, modulus)
        return conditions[place]


def _are_marks(group: object) -> bool:
    return (
        isinstance(group, list | tuple | set | frozenset | dict)
        and 0 < len(group) <= _MOST_MARKS
        and all(type(each) is int for each in group)
    )


def _is_scalar(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.numel() == 1
