"""Keeps the stack of passes that are under way, hears what happens in them, and tells the trace."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any

import torch

from ..channel import Channel
from ..heap import heap_bytes
from ..protocol import Request
from ..reach import Reached
from ..sampler import Sampler
from ..trace import Advanced, Backward, Line, LoopBegan, LoopEnded, Skipped, Stepped, WentPast
from ..tracker import Tracker
from .chance import Chance
from .conditions import Condition, Trend
from .passes import Loop, Pass, Step
from .progress import Progress
from .sources import Place

_MOST_STEPS_SAMPLED = 40
"""In a row. A loop that is run on beyond that is not looked into at every step."""
_OPERATIONS_TO_RUN_WHOLE = 1_000_000


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[Pass] = []
        self.pulling: Any = None
        """The items of the loop that is asking for its next one."""
        self.is_loading = False
        self.is_streaming = False
        """What is loading is a stream, whose counters move with the loop's steps."""


class Director:
    def __init__(self, request: Request, tracker: Tracker, sampler: Sampler, channel: Channel) -> None:
        self.request, self.tracker, self.channel, self.sampler = request, tracker, channel, sampler
        self.thread = _Thread()
        self.conditions: dict[Place, Condition] = {}
        self.chances: dict[Place, Chance] = {}
        self.draws: dict[Place, object] = {}
        """What each of these formulas is to give next."""
        self.has_backward = self.has_update = self.has_skipped_training = False
        self.rates: set[float] = set()
        """The learning rates of the latest update."""
        self.optimizers_built = 0
        self.work = 0
        """Counts forward and backward passes."""
        self.before_work: Callable[[object], None] = lambda model: None
        self.after_step: Callable[[], None] = lambda: None
        self._loops: dict[object, Loop] = {}
        self._numbers = itertools.count(1)
        self._progress: dict[Pass, Progress] = {}
        self._sampled_until: dict[Pass, int] = {}

    @property
    def is_listening(self) -> bool:
        """Loops inside a forward pass, an optimizer's step or a data set are part of one step, and are left alone."""
        return self.tracker.is_active and not self.tracker.context.depth and not self.thread.is_loading

    @property
    def has_optimizer(self) -> bool:
        return self.optimizers_built > 0

    @property
    def has_ranks(self) -> bool:
        """Ranks wait for each other, so each must run the same steps, whatever its own memory does."""
        distributed = torch.distributed
        has_group = not self.request.estimate and distributed.is_available() and distributed.is_initialized()
        return bool(has_group and distributed.get_world_size() > 1)

    def loop(self, key: object, line: Line | None, written_at: Line | None = None) -> Loop:
        if (loop := self._loops.get(key)) is None:
            written_at = written_at or line
            given, request = list(written_at or ()), self.request
            may_advance, may_cut = given not in request.unadvanced_loops, given not in request.uncut_loops
            loop = self._loops[key] = Loop(len(self._loops), line, written_at, may_advance, may_cut)
        return loop

    def begin(self, loop: Loop) -> Pass:
        loop.passes += 1
        self.thread.stack.append(begun := Pass(loop, self._new_step()))
        return begun

    def end(self, ending: Pass, *, is_early: bool = False) -> None:
        stack = self.thread.stack
        while ending in stack:
            if (current := stack.pop()).number:
                self.sampler.stop_watching(current)
                progress = self._progress.pop(current, None)
                if progress is not None and current.is_rising and not self.request.estimate and self.tracker.is_active:
                    progress.tell_bounds(current.limits())
                self._sampled_until.pop(current, None)
                if self.tracker.is_active:
                    self.channel.send(LoopEnded(current.number, is_early))
                if current.repeats and stack:
                    stack[-1].step.repeats = True
                    stack[-1].step.inner_steps += current.steps_run * (current.loop.trains or not self.has_ranks)

    def end_those_inside(self, outer: Pass) -> None:
        stack = self.thread.stack
        if outer in stack[:-1]:
            self.end(stack[stack.index(outer) + 1])

    def announce(self) -> None:
        for each in self.thread.stack:
            if not each.number:
                for trend in () if each.is_heard else each.trends.values():
                    trend.condition.was_unheard = True
                each.number = next(self._numbers)
                self.channel.note(LoopBegan(each.number, each.loop.number, each.loop.line, each.loop.written_at))

    def end_step(self, current: Pass) -> None:
        self.end_those_inside(current)
        self._share_peak()
        step, tracker = current.step, self.tracker
        rare = (each for each in step.visited if each.condition.modulus != 1 and not each.is_of_a_constant)
        step.visited = [each for each in rare if each.period > 1 or not each.is_nested]
        if step.forced and step.periods:  # it says nothing about the periodic branches that led there
            step.visited = []
        step.periods += [each.period for each in step.visited if each.period > 1]
        first_steps = current.steps_run + _MOST_STEPS_SAMPLED + self.request.steps
        is_sampled = current.steps_run < self._sampled_until.setdefault(current, first_steps)
        is_sampled &= current.repeats or step.repeats or step.drew_batch or step.has_work
        if not is_sampled:
            self.sampler.stop_watching(current)
        sample = self.sampler.sample(current) if is_sampled else None
        current.steps_sampled = current.steps_sampled + 1 if is_sampled else 0
        current.record(tracker.allocated + (sample.beside_device if sample else 0), tracker.operations)
        if is_sampled:
            self._progress.setdefault(current, Progress(tracker, self.channel)).look(step.periods, current.index)
        for trend in () if current.has_skipped else current.trends.values():
            if trend.condition.source.measures_length:
                trend.forget_if_stalled(current.index)
        self.after_step()
        holders, lines = (sample.holders, sample.lines) if sample else (None, ())
        periods = tuple(sorted(set(step.periods)))
        index = current.index - 1
        self.channel.send(
            Stepped(current.number, index, current.repeats, periods, step.drew_batch, holders, lines, heap_bytes())
        )
        if any(each.has_just_gone_past and each.points[-1][0] == index for each in current.trends.values()):
            self.channel.send(WentPast(current.number))
        current.step = self._new_step()

    def skip(self, current: Pass, count: int | None, *, is_certain: bool = True, is_to_end: bool = True) -> None:
        """Tells the trace, and moves the script's counters and lists on as those steps would have."""
        if count is not None and count <= 0:
            return
        current.has_skipped = current.has_just_skipped = current.loop.was_cut = True
        self.has_skipped_training |= current.loop.trains
        current.loop.is_flat = not (current.is_rising or current.is_widening or current.is_varied)
        can_be_run = count is not None and current.loop.may_cut and count * current.cost <= _OPERATIONS_TO_RUN_WHOLE
        progress = self._progress.get(current)
        if progress is not None:
            progress.tell_bounds(current.limits())
        self.channel.send(Skipped(current.number, count, is_certain, can_be_run))
        self._sampled_until[current] = current.steps_run + _MOST_STEPS_SAMPLED
        if count is None:
            return
        for outer in itertools.takewhile(lambda each: each is not current, self.thread.stack):
            outer.step.piled_unseen += count * current.usual_rise
        # What a generator compares has moved on by itself, as its items were passed over.
        behind = [each for each in current.trends.values() if each.points[-1][0] < current.index]
        current.index += count
        if current.loop.may_advance:
            self.channel.send(Advanced(current.loop.written_at))
            for trend in behind:
                distance, is_in_each_step = trend.slope * count, trend.points[-1][0] == current.index - count - 1
                stride = trend.slope if is_in_each_step and not trend.is_nested else 0
                if trend.condition.source.is_repeatable and trend.condition.modulus and trend.slope:
                    trend.condition.times_owed += _multiples_passed(trend, current.index - count, current.index)
                trend.condition.skip(round(distance) if type(trend.points[-1][1]) is int else distance, stride)
            if progress is not None:
                gathered = min(count, current.shortest_clearing or count)
                foreseen = (each.counters_to_move(current.index) for each in current.forecasts.values())
                progress.advance(count, gathered, current.nearing_a_limit().union(*foreseen), is_to_end=is_to_end)
                progress.advance_slow_counters(count, current.inputs_of_sizes())
                progress.add_for_branches(current.index - count, count, is_to_end=is_to_end)
                self.sampler.overlook_changes()

    def fills_a_memo(self, current: Pass) -> bool:
        return current in self._progress and self._progress[current].fills_a_memo

    def holds_a_cache(self, current: Pass) -> bool:
        return current in self._progress and self._progress[current].holds_a_cache

    def awaits_expiry(self, current: Pass) -> bool:
        return current in self._progress and self._progress[current].awaits_expiry

    def doubts_a_limit(self, current: Pass) -> bool:
        """True until a test such as `len(kept) > size` has thrice been past its limit, which shows if it holds."""
        progress = self._progress.get(current)
        for trend in current.trends.values() if progress else ():
            condition, excesses = trend.condition, [value for _, value in trend.points if value > 0]
            is_past = condition.source.trims and condition.test in ("Gt", "GtE", "Eq") and trend.points[-1][1] > 0
            if is_past and progress and progress.is_held_to(condition.operands[1]):
                if len(excesses) < 3:
                    return True
                if excesses[0] < excesses[1] < excesses[2]:
                    progress.lift(condition.operands[1])
        return False

    def awaits_ticks(self, current: Pass) -> bool:
        progress = self._progress.get(current)
        return progress is not None and progress.awaits_ticks(current.index, current.inputs_of_sizes())

    def tables_in_flux(self, current: Pass) -> list[Reached]:
        return self._progress[current].tables_in_flux() if current in self._progress else []

    def steps_foreseen(self, current: Pass) -> int | None:
        return self._progress[current].steps_left() if current in self._progress else None

    def room_for_rare_items(self, current: Pass) -> int | None:
        return self._progress[current].room_for_rare_items() if current in self._progress else None

    def schedulers(self, current: Pass) -> list[Any]:
        return self._progress[current].schedulers() if current in self._progress else []

    def settle(self, conditions: list[Condition]) -> None:
        """These are visited where they turn, and not left to chance."""
        for each in conditions:
            if each.place in self.chances:
                self.chances[each.place].is_settled = True

    def look_closely(self, current: Pass, steps: int = 0) -> None:
        self._sampled_until[current] = current.steps_run + steps + _MOST_STEPS_SAMPLED

    def on_change(self, current: Pass) -> None:
        """A branch has turned for good, which may open others."""
        current.start_over()
        self.look_closely(current)
        for condition in self.conditions.values():
            condition.is_quiet = False

    def on_condition(self, condition: Condition, value: float, outcome: bool) -> None:
        for current in self.thread.stack:
            if not current.is_heard:
                continue
            if (trend := current.trends.get(condition.place)) is None:
                trend = current.trends[condition.place] = Trend(condition)
            is_rare = trend.is_rare(current.index, outcome)
            trend.add(current.index, value)
            has_odds = condition.place in self.chances and self.chances[condition.place].odds is not None
            if is_rare and not (has_odds or condition.is_a_draw) and trend not in current.step.visited:
                current.step.visited.append(trend)

    def on_forward(self, model: object) -> None:
        self.before_work(model)
        self.work += 1
        self.announce()
        for each in self.thread.stack:
            each.step.models.add(id(model))

    def on_backward(self) -> None:
        """Called once the backward pass is over."""
        self.work += 1
        self.has_backward = True
        self.announce()
        self.channel.send(Backward())
        for each in self.thread.stack:
            each.step.has_backward = each.loop.trains = True
        self.before_work(None)

    def on_update(self, optimizer: object) -> None:
        groups = getattr(optimizer, "param_groups", ())
        self.rates = {each["lr"] for each in groups if isinstance(each.get("lr"), float)}
        if not self.has_update:  # from here on, the optimizer's state lies under every step
            self.has_update = True
            for each in self.thread.stack:
                if each.steps_run:
                    each.start_over()

    def _new_step(self) -> Step:
        return Step(self.tracker.operations, self.tracker.allocated)

    def _share_peak(self) -> None:
        tracker = self.tracker
        for each in self.thread.stack:
            each.step.peak = max(each.step.peak, tracker.recent_peak)
        tracker.recent_peak = tracker.allocated


def _multiples_passed(trend: Trend, first: int, end: int) -> int:
    if trend.is_nested:
        return int(abs(trend.slope) * (end - first) / trend.condition.modulus)
    return len(range(end if (start := trend.next_change(first)) is None else start, end, trend.period))
