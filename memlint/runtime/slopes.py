"""Finds the holders that grow steadily, and how far each will go in the real job."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from memlint.probe.trace import Bound, GraphUsed, Held, Stack
from memlint.runtime.projection import Growth
from memlint.runtime.rates import LEAST_GROWTH, Change, Rate, rate_of
from memlint.runtime.traces import Pass, Trace

_NOTHING = Held("", 0, 0, 0, 0)
_RISES_TO_TRUST_SIZES = 5
"""A variable that holds one batch can grow a few times in a row by chance."""


class Weight(NamedTuple):
    device_bytes: float = 0
    host_bytes: float = 0
    graph_nodes: float = 0


@dataclass(frozen=True, eq=False)
class Slope:
    holder: str | None
    """None where memory grows, but no variable in view leads to it."""
    per_step: Weight
    stacks: frozenset[Stack]
    """Where it is added to."""
    during: Pass
    steps: int | None
    """For how many steps of the real job it goes on growing, if that is known."""
    survives_epoch: bool = False
    is_emptied: bool = False
    """After those steps, to be filled again."""
    most_items: int | None = None
    items_a_step: int = 1
    is_differentiated: bool = False
    is_collection: bool = False
    """It holds more tensors with each step, and not one that gets larger."""


def slopes(trace: Trace, growths: list[Growth]) -> list[Slope]:
    """The steepest of each holder in each loop, the costliest first."""
    found: dict[tuple[str | None, int], Slope] = {}
    for each in sorted(_all_slopes(trace), key=lambda each: (each.per_step, each.survives_epoch)):
        found[each.holder, each.during.loop] = each
    held: defaultdict[int, float] = defaultdict(float)
    for each in list(found.values()):
        outer = [] if each.is_emptied else each.during.outer_passes
        for around in outer:  # that is the same growth, seen once an epoch
            found.pop((each.holder, around.loop), None)
        held[each.during.loop] += each.per_step.device_bytes
        held.update({around.loop: math.inf for around in outer if each.per_step.device_bytes >= LEAST_GROWTH})
    for growth in growths:
        during = growth.during
        if growth.per_step > 2 * held[during.loop] + LEAST_GROWTH and (
            during.trains or during.is_outer or _outlasts(during, trace)
        ):
            held.update({each.loop: math.inf for each in (during, *during.outer_passes)})
            found["", during.loop] = Slope(None, Weight(growth.per_step), frozenset(), during, during.length)
    return sorted(found.values(), key=lambda each: each.per_step, reverse=True)


def _outlasts(during: Pass, trace: Trace) -> bool:
    """A cache of keys and values is gone by the time its loop runs again, and needs no loader."""
    later = [each for each in trace.passes.values() if each.loop == during.loop and each.number > during.number]
    return later[0].levels[:1] > during.levels[-1:] if later else any(each.drew_batch for each in during.steps)


def _all_slopes(trace: Trace) -> Iterator[Slope]:
    differentiated = {each.holder for each in trace.all(GraphUsed)}
    bounds = {
        each.holder: each for each in sorted(trace.all(Bound), key=lambda each: -each.items_a_step)
    }  # the innermost loop's
    samples = {each: _samples(each) for each in trace.passes.values() if each.repeats}
    for during, sampled in samples.items():
        for name in {name for _, held in sampled[1:] for name in held}:
            series = [(periods, held.get(name, _NOTHING)) for periods, held in sampled]
            if (rates := _rates(series)) is None:
                continue
            period = min(
                (period for period, excess in rates[0].by_period.items() if excess < -rates[0].base), default=None
            )
            per_step = Weight(*(max(0, each.per_step if period is None else each.base) for each in rates[1:]))
            passes = [each for other, each in samples.items() if other.loop == during.loop and each]
            kept = [
                _total(after[0][1].get(name, _NOTHING)) > _total(before[-1][1].get(name, _NOTHING))
                for before, after in pairwise(passes)
            ]
            lengths = [each.length for each in (during, *(during.outer_passes if any(kept) else ()))]
            steps = period or (None if None in lengths else math.prod(filter(None, lengths)))
            yield Slope(
                name.partition(":")[2],
                per_step,
                frozenset(stack for _, each in series for stack in each.retainers),
                during,
                steps,
                survives_epoch=any(kept) and period is None,
                is_emptied=period is not None or (bool(kept) and not any(kept)),
                most_items=bounds[name].items if name in bounds else None,
                items_a_step=bounds[name].items_a_step if name in bounds else 1,
                is_collection=max(each.tensors for _, each in series) > series[0][1].tensors,
                is_differentiated=name in differentiated,
            )


def _samples(during: Pass) -> list[tuple[tuple[int, ...], dict[str, Held]]]:
    return [
        (each.periods, {held.name: held for held in each.holders}) for each in during.steps if each.holders is not None
    ]


def _rates(series: list[tuple[tuple[int, ...], Held]]) -> list[Rate] | None:
    """Of the whole, and then of each part of a `Weight`. None unless it grows."""
    steps = [(periods, before, after) for (_, before), (periods, after) in pairwise(series)]
    rises = [_total(after) - _total(before) for _, before, after in steps]
    counts = [after.tensors + after.graph_nodes - before.tensors - before.graph_nodes for _, before, after in steps]
    is_by_size = not any(counts) and (len(set(rises)) == 1 or sum(each > 0 for each in rises) >= _RISES_TO_TRUST_SIZES)
    signs = rises if is_by_size else counts

    def rate(amounts: list[int]) -> Rate:
        return rate_of(
            [Change(step[0], sign, amount) for step, sign, amount in zip(steps, signs, amounts, strict=True)]
        )

    whole = rate(rises)
    if not whole.base and whole.per_step <= 0:
        return None
    parts = ([getattr(after, part) - getattr(before, part) for _, before, after in steps] for part in Weight._fields)
    return [whole, *map(rate, parts)]


def _total(held: Held) -> int:
    return held.device_bytes + held.host_bytes + held.graph_nodes
