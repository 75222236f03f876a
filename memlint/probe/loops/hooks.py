"""What the rewritten code of the user calls while the probe listens."""

from __future__ import annotations

import ast
import asyncio
import inspect
import math
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import count, islice, repeat
from typing import Any

import torch

from .. import places
from ..keepers import note_iterators
from ..patching import Function, wrap
from ..virtual.shapes import is_blank
from .capacities import memos, note_expiry
from .chance import Chance
from .chances import decide
from .conditions import Condition
from .director import Director
from .filling import Counting, fill
from .forecasts import Forecast, inputs_of, is_usable
from .idle_hooks import TESTS, Hooks
from .items import First, Items
from .loaders import Loaders
from .reading import KNOWN, walk
from .sources import SOURCES, Place, TestSource
from .tables import Table
from .user_loops import MOST_STAGES, UserLoop
from .windows import Front

_MOST_MARKS, _MOST_TRIES, _MOST_REPEATS = 100, 4, 100_000
_MOST_VALUES_KNOWN, _MOST_EXITS, _IDLE_PASSES = 16, 2000, 100
_NUMBERS = (int, float)
_SECOND = timedelta(seconds=1)
_UNKNOWN = TestSource()


class ListeningHooks(Hooks):
    def __init__(self, director: Director, loaders: Loaders) -> None:
        self._director, self._loaders = director, loaders
        self._skipped: dict[Place, tuple[int, int]] = {}
        """Of each comprehension that was cut: the steps that were run, and those that were not."""
        self._read_off: deque[float] = deque(maxlen=_MOST_VALUES_KNOWN)
        """The very objects that `item()` gave, which may reach a test through any number of calls."""
        wrap(torch.Tensor, "item", self._item)
        self._unusable: Counter[Place] = Counter()
        """How often each formula could not be worked out again."""
        self._latest_blank: object = _UNKNOWN
        self._exits_refused: Counter[Place] = Counter()
        self._tables: dict[Place, Table] = {}
        self._task: object = None
        self._idle_passes: dict[Place, float] = {}

    def over(self, place: Place, iterable: Any) -> Any:
        if not self._is_to_be_driven(place) or type(iterable) is str:
            return iterable
        if SOURCES.loops[place].awaits:
            return self._drive_in_a_task(place, iterable)
        return self._drive(place, iterable, is_while=False)

    def counted(self, iterable: Any) -> Any:
        """For the loop of a generator."""
        return Counting(iterable) if type(iterable) is range and self._director.tracker.is_active else iterable

    def counted_without_end(self, iterable: Any) -> Any:
        """For an `itertools.count` that nothing else holds."""
        if type(iterable) is not count:
            return iterable
        first, second = next(iterable), next(iterable)
        is_whole = type(first) is type(second) is int and second > first
        return self.counted(range(first, sys.maxsize, second - first)) if is_whole else count(first, second - first)

    def longest_first(self, lengths: Any) -> Any:
        """For a generator's stretches, among which the loop that it feeds cannot jump."""
        are_lengths = type(lengths) in (list, tuple) and all(type(each) is int for each in lengths)
        if not (are_lengths and self._director.request.estimate and len(lengths) > MOST_STAGES):
            return self.counted(lengths)
        position = lengths.index(max(lengths))
        return lengths[position:] + lengths[:position]

    def times(self, place: Place, outcome: Any) -> Iterable[int]:
        """How often a repeatable branch runs."""
        if (condition := self._director.conditions.get(place)) is None or not condition.times_owed:
            return range(bool(outcome))
        owed, condition.times_owed = min(condition.times_owed, _MOST_REPEATS), 0
        return range(bool(outcome) + owed * _changes_only_numbers(condition.source))

    def rounds(self, place: Place) -> Iterator[None]:
        if not self._is_to_be_driven(place):
            return repeat(None)
        return self._drive(place, repeat(None), is_while=True)

    def gathered(self, place: Place, items: Any) -> Any:
        run, skipped = self._skipped.pop(place, (0, 0))
        if skipped and len(items) >= run:
            rate = len(items) // run
            last = items[-rate:] if run > 1 else []  # a loader's last batch may be a short one
            del items[len(items) - len(last) :]
            fill(items, rate, skipped, self._director.tracker)
            items += last
        return items

    def compare(self, place: Place, test: str, left: Any, right: Any) -> Any:
        thread = self._director.thread
        is_in_a_sample = thread.is_loading and not thread.is_streaming and test not in ("In", "NotIn")
        if not thread.stack or thread.stack[-1].is_on_the_host or is_in_a_sample:
            return TESTS[test](left, right)
        if (stays := self._outcome_that_stays(place, left, right)) is not None:
            return stays
        if test in ("In", "NotIn"):
            source = SOURCES.tests.get(place, _UNKNOWN)
            if isinstance(right, dict) and source.arms[test == "In"].only_takes_away:
                note_expiry(right, left)
                return TESTS[test](left, right)
            if isinstance(right, dict) and source.fills_in:
                memos.add(id(right))
            marks = _as_marks(right) if type(left) is int else None
            return self._decide(place, test, left, 0, marks) if marks else TESTS[test](left, right)
        if (_is_scalar(left) or _is_scalar(right)) and self._is_heard(place) and SOURCES.tests[place].decides:
            left, right = _as_number(left), _as_number(right)
            self._condition(place, test, 0).follows_values = True
        if _are_dates(left, right):
            left, right = (left - right) / _SECOND, 0
        elif type(left) is type(right) is timedelta:
            left, right = left / _SECOND, right / _SECOND
        if type(left) in _NUMBERS and type(right) in _NUMBERS and abs(left) < 1e30 > abs(right):
            return self._compare_numbers(place, test, left, right)
        outcome = TESTS[test](left, right)
        if _is_threshold(test, left, right) and left.numel() > 1 and self._is_heard(place):
            will_get_values = self._director.request.estimate and is_blank(left)  # in another trace, if they matter
            return outcome if will_get_values else self._select(place, test, outcome)
        kinds = {type(left), type(right)}  # a count against an infinite limit is left alone
        is_by_chance = _is_scalar(outcome) or (type(outcome) is bool and float in kinds and int not in kinds)
        return self._by_chance(place, test, outcome) if is_by_chance else outcome

    def truth(self, place: Place, value: Any) -> Any:
        if not self._is_heard(place):
            return value
        if type(value) is int and SOURCES.tests[place].names_counter:
            return self.compare(place, "NotEq", value, 0)
        if self._is_answered_by_a_counter(place):
            self._director.settle([self._condition(place, "NotEq", 0)])
            return value
        follows_values = type(value) in (bool, int) and self._condition(place, "NotEq", 0).follows_values
        return self._by_chance(place, "NotEq", value) if follows_values or _is_scalar(value) else value

    def remainder(self, place: Place, test: str, value: Any, modulus: Any, wanted: Any) -> Any:
        if _is_scalar(value) and self._is_heard(place) and SOURCES.tests[place].decides:
            value = _as_number(value)  # a counter in a buffer
        are_whole = type(value) is int and type(modulus) is int and type(wanted) is int and 0 <= wanted < modulus
        if not are_whole or not self._director.thread.stack:
            return TESTS[test](value % modulus, wanted)
        return self._decide(self._period_of(place, modulus), test, value - wanted, modulus, None)

    def asserted(self, claim: Any) -> Any:
        """A claim about values says nothing where they were not computed."""
        return self._director.tracker.skips_arithmetic or claim

    def attempt(self, place: Place, has_failed: bool) -> None:
        """At the start of a `try`, and of its handler."""
        if self._is_heard(place) and SOURCES.tests[place].has_acting_arm:
            chance = self._chance(place, "NotEq")
            chance.is_handler = chance.condition.is_by_chance = True
            chance.outcomes[False] -= has_failed and chance.outcomes[False] > 0
            decide(self._director, chance, has_failed)

    def formula(self, place: Place, value: Any) -> Any:
        director = self._director
        if not director.thread.stack or director.thread.stack[-1].is_on_the_host:
            return value
        is_in_stream = bool(sys._getframe(1).f_code.co_flags & inspect.CO_GENERATOR)
        is_heard = is_in_stream or not director.thread.is_loading
        formula, inputs = SOURCES.formulas.get(place), None
        if not (is_heard and formula and is_usable(value, formula)) or director.tracker.context.is_skimming:
            return value
        for current in director.thread.stack:
            forecast = current.forecasts.get(place)
            if forecast is not None and forecast.points[-1][0] == current.index:
                forecast.is_nested = True
            elif current.is_heard and self._unusable[place] < _MOST_TRIES:
                if (inputs := inputs or inputs_of(formula, sys._getframe(1), value)) is None:
                    self._unusable[place] += 1
                else:
                    current.forecasts.setdefault(place, Forecast(formula)).add(current.index, inputs, value)
        return director.draws.pop(place, value)

    def capped(self, place: Place, function: Function, left: Any, right: Any) -> Any:
        """The step at which a count reaches its cap is a turn like any other."""
        if type(left) is type(right) is int:
            self.compare(place, "GtE", left, right)
        return function(left, right)

    def window(self, value: Any) -> Any:
        return Front(value) if type(value) is torch.Tensor and self._director.thread.stack else value

    def first(self, function: Function, items: Any, count: Any) -> Any:
        return (
            First(items, count) if function is islice and type(count) is int and count >= 0 else function(items, count)
        )

    def keeping(self, iterators: Any) -> Any:
        note_iterators(iterators)
        return iterators

    def expired(self, collection: Any, key: Any, default: Any) -> Any:
        if isinstance(collection, dict) and self._director.thread.stack:
            note_expiry(collection, key)
        return collection.pop(key, default)

    def _item(self, original: Function, tensor: torch.Tensor) -> Any:
        if type(value := original(tensor)) is float and self._director.tracker.block_of(tensor) is not None:
            self._read_off.append(value)
            self._latest_blank = value if is_blank(tensor) else self._latest_blank
        return value

    def _outcome_that_stays(self, place: Place, left: Any, right: Any) -> bool | None:
        """A residual that was never computed reads as 0, and must not end its loop."""
        source, director = SOURCES.tests.get(place, _UNKNOWN), self._director
        if not (source.ends_loop and source.arms[True].leaves and director.request.estimate and director.is_listening):
            return None
        is_unknown = left is self._latest_blank or (_is_scalar(left) and type(left) is torch.Tensor and is_blank(left))
        if not (is_unknown and type(right) is float and abs(right) < 1) or self._exits_refused[place] >= _MOST_EXITS:
            return None
        self._exits_refused[place] += 1
        return False

    def _is_to_be_driven(self, place: Place) -> bool:
        """One that has never done any work is not, inside a loop that does none, such as a search for negatives."""
        stack = self._director.thread.stack
        is_idle = bool(stack) and not stack[-1].number and self._idle_passes.get(place, 0) >= _IDLE_PASSES
        return not is_idle and self._director.is_listening and place in SOURCES.loops

    def _is_heard(self, place: Place) -> bool:
        thread = self._director.thread
        if not (thread.stack and thread.stack[0].is_heard and place in SOURCES.tests):
            return False
        if thread.stack[-1].is_on_the_host:
            return False
        return not thread.is_loading or (thread.is_streaming and SOURCES.tests[place].names_counter)

    def _is_answered_by_a_counter(self, place: Place) -> bool:
        """Its turns are visited there, and forcing it would only set that counter back."""
        asks, trends = SOURCES.tests[place].asks, self._director.thread.stack[-1].trends.values()
        return bool(asks) and any(each.condition.source.answers == asks and each.slope for each in trends)

    def _period_of(self, place: Place, modulus: int) -> Place:
        """A helper such as `is_due(step, every)` holds a test for each period that it is given."""
        return self._tables.setdefault(place, Table(place)).row_of(modulus) if place in SOURCES.tests else place

    def _row_of(self, place: Place, left: float, right: float) -> Place:
        if not self._is_heard(place) or (SOURCES.tests[place].measures_length and SOURCES.tests[place].trims):
            return place
        director = self._director
        moment = [each.index for each in director.thread.stack if each.number], director.tracker.operations
        return self._tables.setdefault(place, Table(place)).row_for((left, right), moment)

    def _compare_numbers(self, place: Place, test: str, left: float, right: float) -> bool:
        place = self._row_of(place, left, right)
        is_scaled = SOURCES.tests.get(place, _UNKNOWN).is_scaled
        is_decaying = is_scaled and type(left - right) is float and min(left, right) > 0
        distance = math.log(left) - math.log(right) if is_decaying else 0
        outcome = self._decide(place, test, distance or left - right, 0, None)
        if not self._is_heard(place):
            return outcome
        condition = self._condition(place, test, 0)
        condition.note_operands(left, right)
        if not condition.source.has_acting_arm or condition.source.is_streak:
            return outcome
        condition.follows_values |= condition.source.is_computed and type(left - right) is float
        condition.follows_values |= any(each is left or each is right for each in self._read_off)
        condition.is_by_chance |= condition.follows_values
        return decide(self._director, self._chance(place, test), outcome)

    def _by_chance(self, place: Place, test: str, value: Any) -> Any:
        if not (self._is_heard(place) and SOURCES.tests[place].has_acting_arm):
            return value
        chance = self._chance(place, test)
        chance.condition.is_by_chance = True
        return decide(self._director, chance, bool(value))

    def _select(self, place: Place, test: str, mask: torch.Tensor) -> torch.Tensor:
        """An untrained model is sure of nothing, so `x[confidence > 0.95]` is empty in a trial."""
        chance = self._chance(place, test)
        chance.is_mask = chance.condition.is_by_chance = True
        if chance.outcomes[True] or chance.condition.source.ends_loop:
            chance.is_settled = True
            return mask
        with self._director.tracker.paused():
            selects = bool(mask.any())
            chance.is_settled |= selects
            if decide(self._director, chance, selects) and not selects:
                mask.fill_(True)
        return mask

    def _chance(self, place: Place, test: str) -> Chance:
        chances = self._director.chances
        if place not in chances:
            chances[place] = Chance(self._condition(place, test, 0))
        if chances[place].outcomes.total() < 2:  # the second time, what the loop assigns further down is there too
            chances[place].size_up(places.caller(), counts_host_memory=not self._director.request.estimate)
        return chances[place]

    def _drive(self, place: Place, iterable: Any, *, is_while: bool) -> Iterator[Any]:
        director, source = self._director, SOURCES.loops[place]
        line = source.line if places.is_users(source.line[0]) else places.user_line()
        current = director.begin(director.loop((place, line), line, source.line))
        try:
            items = Items(director, self._loaders, current, iterable, is_while=is_while)
        except BaseException:
            director.end(current)
            raise
        del iterable
        driver = UserLoop(director, self._loaders, current, source, items)
        allocations = director.tracker.allocations
        try:
            with items.in_reach():
                yield from driver.steps()
        finally:
            is_idle = not current.number and director.tracker.allocations == allocations
            self._idle_passes[place] = self._idle_passes.get(place, 0) + 1 if is_idle else -math.inf
        if driver.skipped:
            self._skipped[place] = current.steps_run, driver.skipped

    def _drive_in_a_task(self, place: Place, iterable: Any) -> Iterator[Any]:
        """Passes must nest, so while one task is in a loop that awaits, those of other tasks run as they are."""
        outer, task = self._task, asyncio.current_task()
        if outer not in (None, task):
            yield from iterable
            return
        self._task = task
        try:
            yield from self._drive(place, iterable, is_while=False)
        finally:
            self._task = outer

    def _decide(self, place: Place, test: str, raw: float, modulus: int, marks: Sequence[int] | None) -> bool:
        director = self._director
        condition = self._condition(place, test, modulus) if self._is_heard(place) else None
        value = raw if condition is None else condition.value_of(raw)
        outcome: bool = TESTS[test](value % modulus if modulus else value, 0 if marks is None else marks)
        if condition is None:
            return outcome
        if condition.source.is_streak:  # a trial's losses do not fall, which must not end its loop
            outcome = TESTS[test](-1, 0) if condition.source.is_of_patience and not marks else outcome
            condition.first_outcome = outcome if condition.first_outcome is None else condition.first_outcome
            return bool(self._by_chance(place, test, condition.first_outcome))
        outcome, condition.forced = outcome if condition.forced is None else condition.forced, None
        condition.modulus, condition.marks = modulus, marks or (0,)
        director.on_condition(condition, value, outcome)
        return outcome

    def _condition(self, place: Place, test: str, modulus: int) -> Condition:
        conditions = self._director.conditions
        if place not in conditions:
            source = SOURCES.tests[place]
            follows_values = source.has_acting_arm and source.origins.vary(KNOWN)
            conditions[place] = Condition(place, source, test, modulus, follows_values=follows_values)
        return conditions[place]


def _as_marks(group: object) -> Sequence[int] | None:
    if isinstance(group, range):
        return group if not group[_MOST_REPEATS:] else None
    if isinstance(group, list | tuple | set | frozenset | dict) and len(group) <= _MOST_MARKS:
        return tuple(group) if all(type(each) is int for each in group) else None
    return None


def _changes_only_numbers(source: TestSource) -> bool:
    """`total += loss` looks the same as a ramp, so the values are looked at."""
    variables = places.variables_in_scope(places.caller())
    read = (each for each in walk(source.arms[True].statements) if isinstance(each, ast.Name | ast.Attribute))
    return not any(isinstance(_value_of(each, variables), torch.Tensor) for each in read)


def _value_of(node: ast.expr, variables: dict[str, Any]) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, variables), node.attr, None)
    return variables.get(node.id) if isinstance(node, ast.Name) else None


def _is_threshold(test: str, left: object, right: object) -> bool:
    is_order = test in ("Lt", "LtE", "Gt", "GtE")
    return is_order and type(left) is torch.Tensor and left.is_floating_point() and type(right) is float


def _are_dates(left: Any, right: Any) -> bool:
    """That can be taken from one another."""
    return type(left) is type(right) and (
        type(left) is date or (type(left) is datetime and left.tzinfo is right.tzinfo)
    )


def _as_number(value: Any) -> Any:
    return value.item() if _is_scalar(value) else value


def _is_scalar(value: object) -> bool:
    """Of torch or NumPy, and so computed from data."""
    is_numpy = type(value).__module__ == "numpy" and getattr(value, "size", 0) == 1
    return is_numpy or (isinstance(value, torch.Tensor) and value.numel() == 1)
