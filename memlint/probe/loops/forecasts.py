"""Works a formula out for the steps ahead, to find those at which a size, a stage or a draw is at its extreme."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from types import FrameType, FunctionType
from typing import Any

from .. import places
from .formulas import CALLED, Formula

_MOST_POINTS, _MOST_POINTS_FOR_ONE_VALUE, _MOST_DRAWS = 20_000, 200_000, 50_000
_MOST_STAGES, _LEEWAY = 32, 3
_PURE_MODULES = ("builtins", "math", "_bisect", "random", "_random", "numpy")
_WIDEST = 16


@dataclass(eq=False)
class Forecast:
    """Of one formula in one pass."""

    formula: Formula
    points: list[tuple[int, list[Any]]] = field(default_factory=list)
    """The last three steps that evaluated it, each with the inputs that it first had."""
    is_nested: bool = False
    """A step evaluates it several times."""
    seen: set[object] = field(default_factory=set)
    was_drawn: bool = False
    has_missed_a_landing: bool = False
    """A jump has left its inputs behind, so a stage or a size that was due did not come."""
    _slopes_used: list[float] | None = None
    _landings: list[int] = field(default_factory=list)

    def add(self, step: int, inputs: list[Any], value: object) -> None:
        if self.points and self._slopes_used and not (self.is_nested or isinstance(value, float)):
            before, earlier = self.points[-1]
            moves = zip(earlier, inputs, self._slopes_used, strict=True)
            is_behind = any(abs(_slope(old, new, step - before)) < abs(slope) / 2 for old, new, slope in moves if slope)
            self.has_missed_a_landing |= is_behind and step - before > 1 and step in self._landings
        self.points = [*self.points[-2:], (step, inputs)]
        self.seen.add(_key(value))

    def next_landing(self, first: int, end: int) -> int | None:
        if not self.formula.is_drawn and (slopes := self._slopes()) and slopes != self._slopes_used and any(slopes):
            self._slopes_used, self._landings = slopes, self._landings_among(list(self._ahead(slopes, first, end)))
        return next((each for each in self._landings if first <= each < end), None)

    def counters_to_move(self, first: int) -> list[float]:
        """The latest values of the inputs that lead to a landing ahead."""
        pairs = zip(self.points[-1][1], self._slopes_used or (), strict=False)
        return [value for value, slope in pairs if slope] if self._landings and self._landings[-1] >= first else []

    def largest_draw(self, steps: int | None) -> object:
        """None unless it is larger than any so far. Among a few tasks or functions, any that has not had its turn."""
        function, inputs, drawn = self.formula.compiled[1], self.points[-1][1], []
        self.was_drawn = True
        with suppress(Exception):  # it is the script's own expression
            drawn = [function(*inputs) for _ in range(min(steps or _MOST_DRAWS, _MOST_DRAWS))]
        options = {_key(each): each for each in drawn}
        if 0 < len(options) <= _WIDEST and all(map(_is_an_option, options.values())):
            left = [each for key, each in options.items() if key not in self.seen]
            self.was_drawn = len(left) <= 1
            self.seen.update(map(_key, left[:1]))
            return next(iter(left), None)
        largest = max(drawn, key=_magnitude, default=None)
        return largest if _magnitude(largest) > max(map(_magnitude, self.seen)) else None

    def _slopes(self) -> list[float] | None:
        """Of its inputs. None unless each stays as it is, or moves in a straight line."""
        found = [
            [_slope(earlier, value, step - before) for earlier, value in zip(old, new, strict=True)]
            for (before, old), (step, new) in pairwise(self.points)
        ]
        if not found or not all(math.isclose(*pair, rel_tol=1e-6) for pair in zip(found[0], found[-1], strict=True)):
            return None
        return [float(f"{each:.9g}") for each in found[-1]]

    def _ahead(self, slopes: list[float], first: int, end: int) -> Iterator[tuple[int, Any]]:
        (step, inputs), function = self.points[-1], self.formula.compiled[1]
        # A counter of an inner loop passes through the values between, too.
        parts = max(1, int(max(map(abs, slopes)))) if self.is_nested else 1
        most = _MOST_POINTS_FOR_ONE_VALUE if self.formula.looks_for_one_value else _MOST_POINTS
        for position in range(first * parts, end * parts, max(1, (end - first) * parts // most)):
            distance = position / parts - step
            try:
                yield (
                    position // parts,
                    function(
                        *(_moved(*pair, distance) if pair[1] else pair[0] for pair in zip(inputs, slopes, strict=True))
                    ),
                )
            except Exception:  # the real loop does not get here, or takes another branch
                return

    def _landings_among(self, ahead: list[tuple[int, Any]]) -> list[int]:
        if not ahead or not all(is_plain(value) for _, value in ahead[:: len(ahead) // 8 + 1]):
            return []
        if not isinstance(ahead[0][1], float):
            changes = [after for before, after in pairwise(ahead) if before[1] != after[1]]
            if len(changes) <= _MOST_STAGES:
                starts = [*(step for step, _ in changes), ahead[-1][0]]
                # A generator may be a step or two behind.
                return [start + _LEEWAY * (end - start > 8 * _LEEWAY) for start, end in pairwise(starts)]
            firsts = {_key(value): step for step, value in reversed(changes)}
            if len(firsts) <= _MOST_STAGES:
                return sorted(step for key, step in firsts.items() if key not in self.seen)
        sizes = [_magnitude(value) for _, value in ahead]
        known = [*map(_magnitude, self.seen), sizes[-1]]  # the last step is run anyway
        extremes = [max(sizes)] * (max(sizes) > max(known)) + [min(sizes)] * (min(sizes) < min(known))
        return sorted(ahead[sizes.index(each)][0] for each in extremes)


def inputs_of(formula: Formula, frame: FrameType, value: object) -> list[Any] | None:
    """None unless the formula can be worked out again from them, and that changes nothing."""
    try:
        code = formula.compiled[0].replace(co_filename=frame.f_code.co_filename)  # a framework's counter looks at it
        inputs: list[Any] = eval(code, frame.f_globals, places.variables_of(frame))
        are_harmless = all(_is_harmless(each) or (formula.is_drawn and _are_options(each)) for each in inputs)
        is_repeatable = are_harmless and (formula.is_drawn or formula.compiled[1](*inputs) == value)
    except Exception:  # a variable that was written out is not in this frame
        return None
    return inputs if is_repeatable else None


def is_plain(value: Any) -> bool:
    """A number, a text, or a small group of them."""
    if type(value) in (tuple, list, dict):
        return len(value) <= _WIDEST and all(map(is_plain, value.values() if type(value) is dict else value))
    return value is None or issubclass(type(value), str | numbers.Real) or hasattr(type(value), "__dataclass_fields__")


def _is_an_option(value: Any) -> bool:
    """A task's name or its function, bare or as `random.choices` gives it."""
    is_wrapped = type(value) is list and len(value) == 1
    return type(value[0] if is_wrapped else value) in (str, FunctionType)


def is_usable(value: Any, formula: Formula) -> bool:
    return is_plain(value) or (formula.is_drawn and _is_an_option(value))


def _are_options(value: Any) -> bool:
    """Functions that a formula can pick but not call, as it calls none but those of known names."""
    options = value if type(value) in (tuple, list) else [value]
    return all(type(each) is FunctionType and each.__name__ not in CALLED for each in options)


def _is_harmless(value: Any) -> bool:
    kind = type(value)
    if kind in (tuple, list, dict, set, frozenset):
        return is_plain(next(iter(value.values() if kind is dict else value), None))
    if kind is range or kind.__name__ in ("ndarray", "ufunc") or is_plain(value):
        return True
    if type(owner := getattr(value, "__self__", None)) is dict:
        return _is_harmless(owner)
    modules = (type(owner).__module__ if owner is not None else getattr(value, "__module__", None),)
    return callable(value) and any(str(each).partition(".")[0] in _PURE_MODULES for each in modules)


def _slope(earlier: Any, value: Any, steps: int) -> float:
    if type(value) is type(earlier) and type(value) in (int, float):
        return float(value - earlier) / steps if value != earlier else 0
    return 0 if value is earlier or callable(value) or _key(value) == _key(earlier) else math.nan


def _moved(value: float, slope: float, distance: float) -> float:
    return value + (math.floor(slope * distance + 1e-6) if type(value) is int else slope * distance)


def _key(value: Any) -> object:
    if type(value) in (tuple, list, dict) and len(value) <= _WIDEST:
        return tuple(map(_key, value.values() if type(value) is dict else value))
    return value if value is None or issubclass(type(value), str | numbers.Real) else id(value)


def _magnitude(value: Any) -> float:
    if type(value) in (tuple, list, dict):
        return math.prod(max(1, _magnitude(each)) for each in (value.values() if type(value) is dict else value))
    return len(value) if isinstance(value, str) else float(value) if isinstance(value, numbers.Real) else 0
