"""How many entries a dictionary or a cache will come to hold, as far as its keys and its removals show."""

from __future__ import annotations

import gc
import math
from itertools import accumulate, islice
from typing import Any

from ..reach import MemoizedFunction

_LARGEST_DRAWN, _MOST_COMBINATIONS = 2_000_000, 20_000
_FEWEST_KEYS, _KEYS_TO_SHOW_A_GRID, _MOST_DECIMALS = 8, 30, 5
memos: set[int] = set()
"""Ids of the dictionaries that the script asks for a key before it stores under it."""
lags: dict[int, set[int]] = {}
"""By a dictionary's id: how far behind its newest key lay the keys that were popped from it."""
hits: dict[int, int] = {}
"""Where the keys are no whole numbers: how many removals in a row have found theirs."""
misfits: set[int] = set()
"""Ids of the dictionaries whose keys are texts while those that the script tries to remove are not, or the reverse."""
early_ranges: dict[int, int] = {}
"""The largest key before the first jump. Keys far beyond it show that new ones keep coming."""


def note_expiry(entries: dict[Any, Any], key: object) -> None:
    """For `entries.pop(step - lifetime, None)` and its like."""
    newest = next(reversed(dict.keys(entries)), key)
    if isinstance(key, str) != isinstance(newest, str) and key is not None and key not in entries:
        misfits.add(id(entries))
    elif type(key) is not int:
        hits[id(entries)] = (hits.get(id(entries), 0) + 1) * dict.__contains__(entries, key)
    elif entries and type(newest) is int and (newest > key or id(entries) not in lags):
        lags.setdefault(id(entries), set()).add(newest - key)  # after a jump, the newest key may lie behind


def capacity_of(collection: Any, tested_limit: int | None = None) -> int | None:
    """Whole numbers that come as keys in no order are taken to be drawn from a little more than their span."""
    if behind := lags.get(id(collection)):
        is_steady = len(behind) == 1 and max(behind) > 0  # a lag that changes leaves entries behind
        return min(filter(None, (max(behind) * is_steady, tested_limit)), default=None)
    is_memoized = isinstance(collection, MemoizedFunction)
    capacity: int | None = collection.cache_info().maxsize if is_memoized else getattr(collection, "maxlen", None)
    keys, latest = whole_keys(collection), _latest_keys(collection)
    capacity = min(filter(None, (capacity, tested_limit, _grid_points(latest), _combinations(latest))), default=None)
    is_range_widening = bool(keys) and max(keys) > 2 * early_ranges.get(id(collection), max(keys)) + 1
    if not _mostly_run_one_way(keys) and not (is_range_widening and capacity):
        drawn = _whole_numbers_among(keys) if max(keys) < _LARGEST_DRAWN else None  # or ids, or hashes
        return min(filter(None, (capacity, drawn)), default=None)
    return capacity


def _mostly_run_one_way(keys: list[int]) -> bool:
    """As numbers that are handed out do, also with a few favourites among them."""
    records = len(set(accumulate(keys, max)))
    return keys in (sorted(keys), sorted(keys)[::-1]) or (len(keys) >= _FEWEST_KEYS and records > 0.7 * len(keys))


def _whole_numbers_among(keys: list[int]) -> int:
    """From 0 in steps of 1, until there are keys enough to show another start or stride."""
    first = min(keys) if len(keys) >= _KEYS_TO_SHOW_A_GRID else 0
    stride = math.gcd(*(each - first for each in keys)) if len(keys) >= _KEYS_TO_SHOW_A_GRID else 1
    return int((max(keys) - first) // stride * (1 + (1 + bool(first)) / len(keys))) + 1


def _grid_points(keys: list[Any]) -> int | None:
    """Rounded numbers that come in no order are taken to be drawn from the stretch that they span."""
    numbers = [each[0] if isinstance(each, tuple | list) and len(each) == 1 else each for each in keys]
    if not all(type(each) is float for each in numbers) or numbers in (sorted(numbers), sorted(numbers)[::-1]):
        return None
    decimals = next((each for each in range(_MOST_DECIMALS) if all(round(key, each) == key for key in numbers)), None)
    span = (max(numbers) - min(numbers)) * (1 + 2 / len(numbers))
    return None if decimals is None or not math.isfinite(span) else int(span * 10**decimals) + 1


def _combinations(keys: list[Any]) -> int | None:
    """Of tuples in which each part either keeps repeating, or is a whole number that comes in no order."""
    if len(keys) < _FEWEST_KEYS or not all(type(each) is tuple and len(each) == len(keys[0]) > 1 for each in keys):
        return None
    total = 1
    for part in map(list, zip(*keys, strict=True)):
        are_whole = all(type(each) is int for each in part)
        if are_whole and part in (sorted(part), sorted(part)[::-1]) and part[0] != part[-1]:
            return None
        if 2 * len(set(part)) <= len(part):
            total *= len(set(part))
        elif are_whole:
            total *= int(max(part) * (1 + 1 / len(part))) + 1
        else:
            return None
    return total if 0 < total < _MOST_COMBINATIONS else None


def whole_keys(collection: Any) -> list[int]:
    """The latest ones, if all are whole numbers."""
    keys = _latest_keys(collection)
    return keys if all(type(each) is int for each in keys) else []


def _latest_keys(collection: Any) -> list[Any]:
    if isinstance(collection, MemoizedFunction):
        collection = next((each for each in gc.get_referents(collection) if type(each) is dict), {})
    return list(islice(reversed(dict.keys(collection)), 1000)) if isinstance(collection, dict) else []


def is_cache(collection: Any) -> bool:
    """It stops growing once it has seen every key."""
    return isinstance(collection, MemoizedFunction) or id(collection) in memos
