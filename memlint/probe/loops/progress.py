"""Moves the script's counters and lists on by steps that are skipped, and finds where its buffers stop growing."""

from __future__ import annotations

import io
from collections import Counter, deque
from typing import Any

from torch.optim.lr_scheduler import LRScheduler

from ..channel import Channel
from ..holders import Holding
from ..reach import MemoizedFunction, Reached, is_ring_with_room, reach, root
from ..trace import IRREGULAR, Bound, Outgrown
from ..tracker import Tracker
from .capacities import capacity_of, early_ranges, hits, is_cache, lags, misfits, whole_keys
from .courses import RECENT, Course
from .filling import (
    Counting,
    fill,
    is_a_data_file,
    is_numbered,
    latest_items,
    length_of,
    lengthen,
    number_on,
    restore_heap,
)
from .reading import KNOWN

_MOST_ENTRIES_WEIGHED, _MOST_EXCESSES, _LONGEST_TICK = 900, 2, 64


class Progress:
    def __init__(self, tracker: Tracker, channel: Channel) -> None:
        self._tracker, self._channel = tracker, channel
        self._courses: dict[object, Course] = {}
        self.fills_a_memo = self.holds_a_cache = False
        self.awaits_expiry = False
        """A dictionary grows, and the keys that the script removes from it are not there yet."""

    def look(self, periods: list[int], steps: int) -> None:
        """At the end of a step, which took the branches of these periods. What they add is no rate."""
        courses, memos_filled, self.awaits_expiry = {}, [], False
        parts = self._moving_parts()
        counts = {e.value for key, e in parts.items() if type(e.value) is int and self._has_just_risen(key, e.value)}
        for key, each in parts.items():
            size = length_of(each.value)
            if (course := self._courses.get(key)) is not None:
                # After a step that was given an item out of turn, the next item has been made already.
                is_ahead = IRREGULAR in periods and isinstance(each.owner, Counting)
                course.note(size, periods, steps, is_counter=type(each.value) is int, is_ahead=is_ahead)
                if periods and size > course.latest and (keys := whole_keys(each.value)):
                    course.keys_counted += not counts.isdisjoint((max(keys), max(keys) + 1))
                if course.per_item is not None and course.length_before_fill <= size <= course.latest:
                    # What is cut back at once was never so long. What grew on for a step first, was.
                    self._tell(
                        each.name, size if course.steps_since_fill == 1 else course.latest, course.per_item, course
                    )
                    is_hardly_cut = course.latest - size < (course.latest - course.length_before_fill) / 10
                    course.per_item, course.paused_at = None, size if is_hardly_cut else None
                if course.has_outgrown_its_limit(size) or (course.tested_limit and id(each.value) in misfits):
                    course.tested_limit, course.paused_at, course.is_past_limit = None, None, True
                    self._channel.send(Outgrown(each.name))
                memos_filled += [each.value] if size > course.latest and is_cache(each.value) else []
                if id(each.value) in hits and course.has_grown and not course.is_past_limit:
                    self._follow_expiry(each.name, each.value, course)
                course.latest = size
            courses[key] = course or Course(size)
        self._courses = courses
        self.holds_a_cache = self.holds_a_cache or any(map(self._per_item, memos_filled))
        self.fills_a_memo = any(capacity_of(each) is None or self._is_uneven(each) for each in memos_filled)

    def _has_just_risen(self, key: object, count: int) -> bool:
        """And not in every step, as the step's own number does."""
        return key in self._courses and count > self._courses[key].latest and not self._courses[key].rate

    def _follow_expiry(self, name: str, entries: dict[Any, Any], course: Course) -> None:
        if id(entries) in lags:
            if len(entries) - course.left_by_jump > max(lags[id(entries)]) + 1:  # some removals miss their keys
                course.is_past_limit = True
                del lags[id(entries)]
                self._channel.send(Outgrown(name))
        elif hits[id(entries)] <= RECENT:
            self.awaits_expiry = True
        elif not any(course.rises[-RECENT:]):  # it is a window, of this length
            lags[id(entries)] = {len(entries)}

    def tell_bounds(self, limits: list[tuple[int, int]]) -> None:
        bounded: list[tuple[str, int | None, Counter[int], Course]] = []
        unbounded: set[int] = set()
        for each, course in self._known():
            if isinstance(each.value, LRScheduler | io.BufferedWriter):
                continue
            if is_ring_with_room(each.value) and not any(course.rises):
                bounded.append((each.name, course.latest, self._per_item(each.value[:2]), course))
            elif isinstance(each.value, deque) and each.value.maxlen == course.latest > 0 and not course.has_grown:
                # It was filled with placeholders. As they leave, the tensors of another line rise for a while.
                newest = self._per_item(latest_items(each.value, 1))
                bounded += [(each.name, course.latest, newest, course)] * bool(newest)
            elif type(each.value) is list and course.sites_told and not any(course.rises[-3:]):
                # It is full. What overwrites its repeats frees nothing here, and takes no more room in the real run.
                self._tell(each.name, course.latest, Counter(dict.fromkeys(self._per_item(each.value[:2]), 0)), course)
            elif type(each.value) is not int and course.is_growing and course.latest:
                rise = max(1, *course.rises)
                tested = [size for length, size in limits if 0 <= course.latest - length <= rise]
                limit = None if course.is_past_limit or id(each.value) in misfits else min(tested, default=None)
                has_new_keys = course.keys_counted > 1 and id(each.value) not in lags
                most = limit if has_new_keys else capacity_of(each.value, limit)
                if has_new_keys and most is None:
                    self._channel.send(Outgrown(each.name))
                course.tested_limit = course.tested_limit or limit
                if self._is_a_chain(each.value):
                    unbounded.update(self._per_item(each.value))
                elif most is not None or is_cache(each.value) or id(each.value) in lags:
                    bounded.append((each.name, most, self._per_item(each.value), course))
                else:
                    unbounded.update(per_item := self._per_item(each.value))
                    if per_item and each.is_item:  # however few keys the table around it has
                        self._channel.send(Outgrown(each.name))
        for name, most, per_item, course in bounded:
            own = Counter({site: size for site, size in per_item.items() if site not in unbounded})
            self._tell(name, most, own, course)

    def advance(self, count: int, steps_gathered: int, compared: set[float], *, is_to_end: bool) -> None:
        """`compared` has the latest values of what the loop tests against a limit, or of an index that is in range."""
        parts = []
        for each, course in self._known():
            course.left_by_jump = course.latest
            if keys := whole_keys(each.value):
                early_ranges.setdefault(id(each.value), max(keys))
            if course.rate and _is_behind(each, course, count):
                parts.append((each, course))
            elif type(each.value) is int and each.value != course.latest:  # the next step's rise is not all that
                course.latest, course.has_caught_up = each.value, True
        filled, lengths = set(), {course.latest for each, course in self._known() if type(each.value) is not int}
        for each, course in parts:
            if isinstance(each.value, list | deque):
                per_item, before = self._per_item(each.value), course.latest
                is_a_chain = self._is_a_chain(each.value)
                if per_item or each.is_users:
                    fill(each.value, course.rate, steps_gathered, self._tracker, may_be_long=not is_to_end)
                if each.key in KNOWN.heaps and type(each.value) is list:
                    restore_heap(each.value)
                if (length := length_of(each.value)) > before:
                    filled.add((before, course.rate, length))
                    course.latest, course.steps_since_fill = length, 0
                    course.per_item = None if is_a_chain else course.per_item or per_item
                    course.length_before_fill = course.length_before_fill or before
            elif each.is_users and is_numbered(each.value) and length_of(each.value) - course.rate in compared:
                per_item, course.length_before_fill = self._per_item(each.value), course.latest
                number_on(each.value, course.rate * count)
                course.latest, course.steps_since_fill, course.per_item = length_of(each.value), 0, per_item
            elif type(each.value) is io.BufferedWriter:
                course.latest = lengthen(each.value, course.rate * count)
        # A count of the slots in use must not point at those that are still empty, nor the cursor leave it behind.
        held_back = KNOWN.capped if any(is_ring_with_room(each.value) for each, _ in self._known()) else set()
        in_use = {each.value for each, _ in parts if type(each.value) is int and each.key in held_back}
        held_back = held_back | {each.key for each, _ in parts if each.key in KNOWN.indices and _is_among(each, in_use)}
        for each, course in parts:
            if type(each.value) is int and each.key not in held_back:
                # An index moves only with the list that it points to the end of, or where a test keeps it in range.
                later = next((after for *start, after in filled if start == [each.value, course.rate]), None)
                is_tested = each.value not in lengths and not compared.isdisjoint(
                    (each.value, each.value - course.rate)
                )
                if later is not None or is_tested or each.key not in KNOWN.indices or isinstance(each.owner, Counting):
                    course.has_caught_up = each.value != course.latest
                    course.latest = course.latest + course.rate * count if later is None else later
                    each.assign(course.latest)

    def awaits_ticks(self, step: int, names: frozenset[str]) -> bool:
        """A counter of one of these names has just risen, and its rate is not known yet."""
        slow = (course.ticks for each, course in self._known() if each.key in names and not course.rate)
        return any(0 < len(ticks) < 3 and step - ticks[-1][0] <= _LONGEST_TICK for ticks in slow)

    def advance_slow_counters(self, count: int, names: frozenset[str]) -> None:
        """Those of these names. One that is only compared needs no moving, as its condition makes up for it."""
        for each, course in self._known():
            if each.key in names and each.key not in KNOWN.indices and (rate := course.slow_rate):
                course.latest, course.ticks = course.latest + int(rate * count), []
                each.assign(course.latest)

    def add_for_branches(self, first: int, count: int, *, is_to_end: bool) -> None:
        """Lengthens the lists that only a periodic branch adds to."""
        for each, course in self._known():
            if isinstance(each.value, list | deque) and each.is_users and (due := course.visits_among(first, count)):
                fill(each.value, course.visits[-1][2], due, self._tracker, may_be_long=not is_to_end)
                course.latest = length_of(each.value)

    def is_held_to(self, limit: float) -> bool:
        return any(course.tested_limit == limit for course in self._courses.values())

    def lift(self, limit: float) -> None:
        """The test of this length has been seen not to hold its collection back."""
        for each, course in self._known():
            if course.tested_limit == limit and any(course.rises[-2:]):  # or else a counter of offers was tested
                course.tested_limit, course.is_past_limit = None, True
                self._channel.send(Outgrown(each.name))

    def tables_in_flux(self) -> list[Reached]:
        """The dictionaries that gain tensors, and that the script elsewhere takes entries from."""
        return [
            each
            for each, course in self._known()
            if isinstance(each.value, dict) and each.key in KNOWN.released and id(each.value) not in lags
            if course.has_grown and self._per_item(each.value)
        ]

    def steps_left(self) -> int | None:
        """In the one `range` of a generator that moves with every step."""
        known = [(each.owner, course.rate) for each, course in self._known() if isinstance(each.owner, Counting)]
        moving = [(each, rate) for each, rate in known if rate > 0]
        return moving[0][0].steps_left(moving[0][1]) if len(known) == len(moving) == 1 else None

    def room_for_rare_items(self) -> int | None:
        """Of the collections that only rare branches add to. None unless each has a bound."""
        rare = [each.value for each, course in self._known() if course.has_grown and not course.rate]
        rooms = [capacity_of(each) for each in rare if isinstance(each, list | deque | dict) and self._per_item(each)]
        return None if None in rooms else max(filter(None, rooms), default=None)

    def schedulers(self) -> list[LRScheduler]:
        """Those that step once in each step."""
        return [
            each.value for each, course in self._known() if isinstance(each.value, LRScheduler) and course.rate == 1
        ]

    def _known(self) -> list[tuple[Reached, Course]]:
        return [(each, self._courses[key]) for key, each in self._moving_parts().items() if key in self._courses]

    def _moving_parts(self) -> dict[object, Reached]:
        counters = KNOWN.counters - KNOWN.streaks
        positions: dict[object, Reached] = {
            id(each): root("", each.position, each, "position") for each in Counting.under_way
        }
        return positions | {
            (each.name, _identity(each)): each
            for each in reach(counters=counters, deepest_in_libraries=3)
            if type(each.value) is int
            or issubclass(type(each.value), list | deque | dict | MemoizedFunction)
            or (isinstance(each.value, LRScheduler) and not each.is_item)
            or (each.is_users and is_a_data_file(each.value))
        }

    def _is_uneven(self, cache: Any) -> bool:
        """Its entries differ, and are still too few to tell their mean."""
        if isinstance(cache, MemoizedFunction):  # it is weighed whole
            return False
        sizes = {Holding.of(each, self._tracker).device_bytes for each in latest_items(cache, 4)}
        return len(sizes) > 1 and length_of(cache) < _MOST_ENTRIES_WEIGHED / 2

    def _is_a_chain(self, collection: Any) -> bool:
        """Each item leads to the one before, so that none is freed when it leaves."""
        if isinstance(collection, MemoizedFunction):
            return False
        held = [Holding.of(each, self._tracker).storages for each in latest_items(collection, 3)]
        return len(held) == 3 and held[0] < held[1] < held[2]

    def _per_item(self, collection: Any) -> Counter[int]:
        """Bytes on the device, by site."""
        recent = latest_items(collection, _MOST_ENTRIES_WEIGHED if is_cache(collection) else RECENT)
        blocks = (self._tracker.blocks.get(each) for each in Holding.of(recent, self._tracker).storages)
        totals: Counter[int] = Counter()
        for block in filter(None, blocks):
            totals[block.site.number] += max(block.size, 512)
        return Counter({site: -(-size // len(recent)) for site, size in totals.items()})

    def _tell(self, name: str, items: int | None, per_item: Counter[int], course: Course) -> None:
        sites = {site: size * (items or 0) for site, size in per_item.items()}
        if not any(per_item.values()):
            sites |= course.sites_told
        course.sites_told = sites if items else {}
        if course.tested_limit is not None and items is not None and items > course.tested_limit:
            course.excesses.add(items)
        if len(course.excesses) > _MOST_EXCESSES:  # a rare branch adds more than the test takes away
            course.tested_limit, course.is_past_limit = None, True
            self._channel.send(Outgrown(name))
        self._channel.send(Bound(name, items, tuple(sites.items()), max([1, *course.rises])))


def _is_among(part: Reached, counts: set[int]) -> bool:
    return type(part.value) is int and part.value in counts


def _identity(part: Reached) -> object:
    """Tells apart the items that go by one name."""
    if not part.is_item:
        return None
    return (id(part.owner), part.key) if type(part.value) is int else id(part.value)


def _is_behind(part: Reached, course: Course, count: int) -> bool:
    """A generator moves its own counters while its items are passed over, but may not have got all the way."""
    moved = (length_of(part.value) - course.latest) / course.rate
    return not moved or (type(part.value) is int and 0 < moved < count)
