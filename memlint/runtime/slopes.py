"""Finds the holders that grow steadily, and how far each will go in the real job."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from memlint.probe.trace import GraphUsed, Held, Keeper, LeftBehind, Stack, Stepped
from memlint.runtime.clearances import cleared_between_passes
from memlint.runtime.projection import Growth
from memlint.runtime.rates import HEAVY_LUMP, LEAST_GROWTH, Change, Rate, is_a_heavy_history, rate_of
from memlint.runtime.traces import Pass, Trace

_NOTHING = Held("", 0, 0, 0, 0)
_RISES_TO_TRUST_SIZES = 5
"""A variable that holds one batch can grow a few times in a row by chance."""
_LEAST_ON_THE_HEAP, _SMALLEST_BLOCK = 2**16, 512
_MANY_TENSORS, _HEAVY_JUMP = 100, 2**24


class Weight(NamedTuple):
    device_bytes: float = 0
    host_bytes: float = 0
    graph_nodes: float = 0


@dataclass(frozen=True, eq=False)
class Slope:
    holder: str | None
    """None where memory grows, but no variable in view leads to it."""
    per_step: Weight
    stacks: tuple[Stack, ...]
    """Where it is added to, most often first."""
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
    tensor_size: int = 0
    """Of those that it gains on the device."""
    keeper: Keeper | None = None
    share_left: float = 0
    """Of its entries, where the others are removed."""


def slopes(trace: Trace, growths: list[Growth]) -> list[Slope]:
    """The steepest of each holder in each loop, the costliest first."""
    found: dict[tuple[str | None, int], Slope] = {}
    for each in sorted(
        _up_to_their_emptying(list(_all_slopes(trace))), key=lambda each: (each.per_step, each.survives_epoch)
    ):
        found[each.holder, each.during.loop] = each
    held: defaultdict[int, float] = defaultdict(float)
    for each in list(found.values()):
        outer = [] if each.is_emptied else each.during.outer_passes
        for around in outer:  # that is the same growth, seen once an epoch
            found.pop((each.holder, around.loop), None)
        # Small tensors take a block each. Where they are bounded, that is no growth beyond their holder's.
        padding = _SMALLEST_BLOCK / each.tensor_size if each.is_emptied and each.tensor_size > 0 else 1
        held[each.during.loop] += each.per_step.device_bytes * max(1, padding)
        held.update({around.loop: math.inf for around in outer if each.per_step.device_bytes >= LEAST_GROWTH})
    cleared = cleared_between_passes(trace, growths)
    for growth in (each for each in growths if not each.is_bounded):
        during = growth.during
        size = growth.tensor_size
        is_heavy = size >= HEAVY_LUMP or is_a_heavy_history(growth.per_step, during.length, size)
        least = 0 if growth.is_a_pile and is_heavy else LEAST_GROWTH
        if growth.per_step > 2 * held[during.loop] + least and (
            during.trains or during.is_outer or growth.is_a_pile or _outlasts(during, trace)
        ):
            is_cleared = growth.is_a_pile and (during.loop, growth.site.number) in cleared
            held.update({each.loop: math.inf for each in (during, *(() if is_cleared else during.outer_passes))})
            slope = _with_skipped_steps(found.values(), growth)
            slope = replace(slope, is_emptied=True) if is_cleared and slope.holder is None else slope
            slope = slope if slope.holder else _put_down_to_a_holder(slope, trace, growth)
            found[slope.holder or "", during.loop] = slope
    for left in trace.all(LeftBehind):
        slope = _of_entries_left_behind(left, trace.passes[left.number])
        found = {key: each for key, each in found.items() if each.holder not in (None, slope.holder)}
        found[slope.holder, slope.during.loop] = slope
    if not found:
        found = {("", each.during.loop): each for each in map(_on_the_heap, trace.passes.values()) if each is not None}
    return sorted(found.values(), key=lambda each: each.per_step, reverse=True)


def _up_to_their_emptying(found: list[Slope]) -> Iterator[Slope]:
    """What outlives an epoch may still be emptied every few."""
    periods = {(each.holder, each.during): each.steps for each in found if each.is_emptied and each.during.is_outer}
    for each in found:
        epochs = periods.get((each.holder, each.during.parent)) if each.during.parent else None
        if each.survives_epoch and epochs and each.during.length:
            yield replace(each, steps=epochs * each.during.length, survives_epoch=False, is_emptied=True)
        else:
            yield each


def _with_skipped_steps(found: Iterable[Slope], growth: Growth) -> Slope:
    """In a round whose inner loops were cut, a holder shows only what the steps that were run have added."""
    during = growth.during
    endless = (each for each in found if each.during.loop == during.loop and each.most_items is None)
    growing = [each for each in endless if each.per_step.device_bytes >= LEAST_GROWTH and not each.is_emptied]
    if not (during.is_outer and growing):
        made_at = ((growth.site.line,),) if growth.site.line and growth.is_a_pile else ()
        return Slope(
            None,
            Weight(growth.per_step),
            made_at,
            during,
            during.length,
            is_collection=growth.is_a_pile,
            tensor_size=growth.tensor_size * growth.is_a_pile,
        )
    *others, steepest = sorted(growing, key=lambda each: each.per_step)
    own = growth.per_step - sum(each.per_step.device_bytes for each in others)
    return replace(steepest, per_step=steepest.per_step._replace(device_bytes=own))


def _put_down_to_a_holder(slope: Slope, trace: Trace, growth: Growth) -> Slope:
    """A holder that gains at no steady rate has no slope of its own, but still shows which line adds to it."""
    series: defaultdict[str, list[Held]] = defaultdict(list)
    for held in (each for step in slope.during.steps[1:] for each in step.holders or ()):
        series[held.name].append(held)
    bounded = {each.holder for each in trace.bounds() if each.items is not None}
    gains = {
        name: seen[-1].device_bytes - seen[0].device_bytes
        for name, seen in series.items()
        if name not in bounded and seen[-1].tensors > seen[0].tensors and any(each.retainers for each in seen)
    }
    name = max(gains, key=gains.__getitem__, default=None)
    if name is None or not growth.is_a_pile or gains[name] < 2 * growth.tensor_size:
        return slope
    stacks = _retainers(series[name])
    return replace(slope, holder=name.partition(":")[2], stacks=stacks, keeper=series[name][-1].keeper)


def _of_entries_left_behind(left: LeftBehind, during: Pass) -> Slope:
    series = [each for step in during.steps for each in step.holders or () if each.name == left.holder]
    return Slope(
        left.holder.partition(":")[2],
        Weight(left.per_step),
        _retainers(series),
        during,
        _steps_in([during, *during.outer_passes]),
        is_collection=True,
        tensor_size=left.entry_size,
        share_left=left.share,
    )


def _steps_in(nested: list[Pass]) -> int | None:
    lengths = [each.length for each in nested]
    return None if None in lengths else math.prod(filter(None, lengths))


def _retainers(series: list[Held]) -> tuple[Stack, ...]:
    """Of a keeper only the latest, as the line that feeds it shows before the one that is to blame."""
    seen = [each.retainers for each in series if each.retainers]
    counts = Counter(stack for each in (seen[-1:] if seen and series[-1].keeper else seen) for stack in each)
    return tuple(stack for stack, _ in counts.most_common())


def _on_the_heap(during: Pass) -> Slope | None:
    """Much else moves the heap, such as kernels that are compiled for a new shape. So it must rise like clockwork."""
    rises = [
        after.heap - before.heap
        for before, after in pairwise(during.steps[1:])
        if after.index == before.index + 1 and not (before.periods or after.periods)
    ]
    if len(rises) < _RISES_TO_TRUST_SIZES or len(set(during.levels[1:])) > 1 or not during.skips:
        return None
    is_steady = min(rises) >= _LEAST_ON_THE_HEAP and max(rises) <= 1.5 * min(rises)
    is_steady &= all(after.heap > before.heap for before, after in pairwise(during.steps))
    return Slope(None, Weight(host_bytes=median(rises)), (), during, during.length) if is_steady else None


def _outlasts(during: Pass, trace: Trace) -> bool:
    """A cache of keys and values is gone by the time its loop runs again, and needs no loader."""
    later = [each for each in trace.passes.values() if each.loop == during.loop and each.number > during.number]
    return later[0].levels[:1] > during.levels[-1:] if later else any(each.drew_batch for each in during.steps)


class _Sample(NamedTuple):
    step: Stepped
    held: Held

    @property
    def total(self) -> int:
        return self.held.device_bytes + self.held.host_bytes + self.held.graph_nodes


def _all_slopes(trace: Trace) -> Iterator[Slope]:
    differentiated = {each.holder for each in trace.all(GraphUsed)}
    # Of a holder's bounds, the innermost loop's comes last.
    bounds = {each.holder: each for each in sorted(trace.bounds(), key=lambda each: -each.items_a_step)}
    by_loop: defaultdict[tuple[int, str], list[tuple[Pass, list[_Sample]]]] = defaultdict(list)
    for during in (each for each in trace.passes.values() if each.repeats):
        steps = [
            (each, {held.name: held for held in each.holders}) for each in during.steps if each.holders is not None
        ]
        for name in {name for _, held in steps for name in held}:
            by_loop[during.loop, name].append(
                (during, [_Sample(step, held.get(name, _NOTHING)) for step, held in steps])
            )
    for (_, name), passes in by_loop.items():
        kept = [_is_kept(before, after) for (_, before), (_, after) in pairwise(passes)]
        if len(passes) > 2 and len({each.total for _, series in passes[1:] for each in series}) == 1:
            kept = [False]  # what the first pass's last step added shows only in the second
        if sum(after[0].total < before[-1].total for (_, before), (_, after) in pairwise(passes)) > 2 * sum(kept):
            kept = [False]  # it is emptied as a rule, and some pass has only begun with more, as with a graph
        for during, series in passes:
            if (rates := _rates(series) or _rates_across_jumps(series)) is None:
                continue
            period = _period_of_emptying(series, rates[0])
            yield Slope(
                name.partition(":")[2],
                Weight(*(max(0, each.per_step if period is None else each.base) for each in rates[1:])),
                _retainers([each.held for each in series]),
                during,
                period or _steps_in([during, *(during.outer_passes if any(kept) else ())]),
                survives_epoch=any(kept) and period is None,
                is_emptied=period is not None or (bool(kept) and not any(kept)),
                most_items=bounds[name].items if name in bounds else None,
                items_a_step=bounds[name].items_a_step if name in bounds else 1,
                is_collection=max(each.held.tensors for each in series) > series[0].held.tensors,
                is_differentiated=name in differentiated,
                tensor_size=max(_size_of_new(last.held, now.held) for last, now in pairwise(series)),
                keeper=series[-1].held.keeper,
            )


def _is_kept(before: list[_Sample], after: list[_Sample]) -> bool:
    """A pass over larger items also starts with more than the last one ended with, but only with one step's gain."""
    first, second = after[0], after[:2][-1]
    starts_empty = first.step.index == 0 and 0 < first.held.tensors == second.held.tensors - first.held.tensors
    return first.total > before[-1].total and not starts_empty


def _size_of_new(before: Held, after: Held) -> int:
    return (after.device_bytes - before.device_bytes) // max(1, after.tensors - before.tensors)


def _period_of_emptying(series: list[_Sample], rate: Rate) -> int | None:
    """Of a branch that takes it back to where it was, as opposed to one that takes only some away."""
    for period in sorted(period for period, excess in rate.by_period.items() if excess < -rate.base):
        *_, earlier, later = [series[0].total, *(each.total for each in series if period in each.step.periods)]
        if later <= earlier:
            return period
    # A sweep of entries past some age finds none until a jump has made them old, and then takes all of those.
    visits = [(before, each) for before, each in pairwise(series) if any(each.step.periods)]
    for (_, last), (before, visit) in pairwise(visits):
        if visit.total < min(before.total, last.total) and set(last.step.periods) & set(visit.step.periods):
            return min(filter(None, visit.step.periods))
    return None


def _rates_across_jumps(series: list[_Sample]) -> list[Rate] | None:
    """What a loop's source keeps goes on growing while its items are passed over, and may have begun only then."""
    if len(series) < 3 or series[-1].step.index - series[-3].step.index <= 2:
        return None
    first, before, last = series[-3:]
    gain, added = last.held.device_bytes - before.held.device_bytes, last.held.tensors - before.held.tensors
    if first.held.tensors >= before.held.tensors or added < _MANY_TENSORS or gain < _HEAVY_JUMP:
        return None
    rate = Rate(gain / (last.step.index - before.step.index), {})
    return [rate, rate, Rate(0, {}), Rate(0, {})]


def _rates(series: list[_Sample]) -> list[Rate] | None:
    """Of the whole, and then of each part of a `Weight`. None unless it grows."""
    pairs = list(pairwise(series))

    def changes(*parts: str) -> list[int]:
        return [
            sum(getattr(after.held, each) - getattr(before.held, each) for each in parts) for before, after in pairs
        ]

    rises, counts = changes(*Weight._fields), changes("tensors", "graph_nodes")
    at_visits = [rise for (_, after), rise in zip(pairs, rises, strict=True) if rise and after.step.periods]
    is_by_size = not any(counts) and (len(set(rises)) == 1 or sum(each > 0 for each in rises) >= _RISES_TO_TRUST_SIZES)
    # A branch that lengthens one tensor may have had to make it first.
    is_by_size |= len(at_visits) > 2 and at_visits[-1] == at_visits[-2] and min(rises) >= 0 and sum(counts) <= 1

    def rate(amounts: list[int]) -> Rate:
        steps = zip(pairs, rises if is_by_size else counts, amounts, strict=True)
        return rate_of(
            [
                Change(now.step.periods, sign, amount, now.step.index == last.step.index + 1)
                for (last, now), sign, amount in steps
            ]
        )

    whole = rate(rises)
    return (
        None if not whole.base and whole.per_step <= 0 else [whole, *(rate(changes(each)) for each in Weight._fields)]
    )
