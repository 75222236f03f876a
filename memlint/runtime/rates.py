"""Tells steady growth from noise, in the changes that a loop's steps made to one quantity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from statistics import fmean
from typing import NamedTuple

from memlint.probe.trace import IRREGULAR

LEAST_GROWTH = 2048
"""Bytes a step. Below it, growth is a history of losses or labels that is kept on purpose."""
HEAVY_LUMP = 2**16
"""What a rare branch keeps at once is no such history, however little that comes to in a step."""
_ONE_SCALAR, _HEAVY_IN_SCALARS, _HEAVY_IN_TENSORS = 512, 2**28, 2**26
_FEWEST_RISES = 3
_WINDOW = 7


class Change(NamedTuple):
    """In one step."""

    periods: tuple[int, ...]
    sign: float
    """Says whether it rose. A count of tensors does that better than their bytes, which vary with the batch."""
    amount: float
    follows: bool = True
    """No step was skipped before it."""


@dataclass(frozen=True)
class Rate:
    base: float
    """In every step."""
    by_period: dict[int, float]
    """What a step that takes a periodic branch adds to that, or takes away."""

    @property
    def per_step(self) -> float:
        return self.base + sum(excess / period for period, excess in self.by_period.items())

    def over(self, steps: int) -> float:
        if self.per_step < 0.02 * self.base:  # what the steps add, a branch clears away
            return 0
        return self.base * steps + sum(excess * (steps // period) for period, excess in self.by_period.items())


def is_a_heavy_history(per_step: float, steps: int | None, tensor_size: int) -> bool:
    """A scalar on the device takes a block of its own, so several of them a step fill a card in a long job."""
    total = per_step * (steps or 0)
    if tensor_size > _ONE_SCALAR:
        return total >= _HEAVY_IN_TENSORS
    return per_step > _ONE_SCALAR and total >= _HEAVY_IN_SCALARS


def rate_of(changes: Sequence[Change]) -> Rate:
    """`changes` leave out the loop's first step, which sets things up."""
    regular: list[Change] = []
    usual = max((each.sign for each in changes if each.follows), default=0)
    pairs = pairwise([Change((), 0, 0), *changes])
    ordinary = [each.sign for before, each in pairs if each.follows and not before.periods + each.periods]
    plain = max(ordinary[-_WINDOW:], default=inf)  # an earlier one may have taken a branch before its period was known
    is_flat = len(ordinary) > 1 and max(ordinary[-2:]) <= 0
    for before, each in pairwise([Change((), 0, 0), *changes]):
        if is_flat and before.periods and each.follows and 0 < each.sign <= -before.sign:
            each = each._replace(sign=0, amount=0)  # it puts back what the branch has let go of
        if not each.follows and each.sign > 2 * usual > 0:  # a generator went on adding while steps were skipped
            each = each._replace(sign=usual, amount=each.amount * usual / each.sign)
        earlier = regular[-1].periods if regular else ()
        # What a branch has replaced goes a step late, and what it has kept shows when its variable is next assigned.
        is_late = each.sign < 0 or (each.follows and each.sign > plain)
        if earlier and (is_late if not each.periods else each.periods == earlier and each.follows):
            branch = regular.pop()
            regular.append(Change(branch.periods, branch.sign + each.sign, branch.amount + each.amount))
        elif IRREGULAR not in each.periods:
            regular.append(each)
    base = _base([each for each in regular if not each.periods] or regular)
    by_period: dict[int, float] = {}
    for period in sorted({period for each in regular for period in each.periods}):
        visits = [each for each in regular if period in each.periods][-2:]
        alone = [each for each in regular if period == max(each.periods, default=None)]
        if alone and alone[-1].sign <= 0 < visits[-1].sign and not base:
            continue  # it rises only where a rarer branch is taken too
        excesses = [each.amount - base - sum(by_period.get(other, 0) for other in each.periods) for each in visits]
        if base and visits[-1].sign <= 0:
            by_period[period] = excesses[-1]
        elif len(visits) == 2 and all(each.sign > 0 for each in visits) and min(excesses) > base / 2:
            by_period[period] = min(excesses)
    return Rate(base, by_period)


def _base(changes: Sequence[Change]) -> float:
    recent = changes[-_WINDOW:]
    rises = [position for position, each in enumerate(recent) if each.sign > 0]
    if len(rises) < _FEWEST_RISES or any(each.sign < 0 for each in recent) or rises[-1] < len(recent) - 2:
        return 0
    since = recent[rises[0] if len(rises) == len(recent) - rises[0] else 0 :]
    *usual, last = (each.amount for each in since)
    is_short_last_batch = last < min(usual) and max(usual) <= 1.01 * min(usual)
    return max(0, fmean(usual if is_short_last_batch else [*usual, last]))
