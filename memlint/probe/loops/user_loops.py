"""Drives the loops of the user's own code: it runs the steps that can show something new, and skips the rest."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

import torch

from ..trace import IRREGULAR, Advanced, Gap, Skipped, place_text
from . import doubts
from .chances import Chances
from .conditions import Trend
from .director import Director
from .items import Items
from .lead_in import LeadIn
from .loaders import Loaders
from .passes import Pass
from .ragged import longest_rows
from .reading import KNOWN
from .schedules import TestedSchedule
from .sources import LoopSource
from .strides import Strides
from .turnover import Turnover

_SHORT = 16
"""A sequence of up to this many items may be one of settings or of models, so all of it is run."""
_MOST_STEPS_TO_UPDATE = 260
_CHEAP_WALK, _WALK_TO_END, _LONG_WALK, _WHOLE = 5_000, 50_000, 150_000, 1_000_000
"""Budgets, in tensor operations. They stand in for time, so that a busy machine gives the same answer."""
_HOST_STEPS, _HOST_ELEMENTS = 5_000, 2**24
_LONGEST_SETUP, _DRAWS_IN_VAIN = 1000, 20_000
MOST_STAGES, _STEPS_OF_A_NEW_STAGE = 8, 5
_STEPS_FOR_NEW_KEYS = 8
"""A cache that seemed full may meet other keys later on."""


class UserLoop:
    """Drives one pass."""

    def __init__(self, director: Director, loaders: Loaders, current: Pass, source: LoopSource, items: Items) -> None:
        self._director, self._loaders, self._pass, self._source, self._items = director, loaders, current, source, items
        self._walk_until = 0
        self._lead_in = LeadIn()
        self._stop_after: int | None = None
        """A count of steps run."""
        self._has_sought_worst = False
        self._knows_worst = False
        self._waypoints: list[int] | None = None
        self._had_changed = False
        self._undo = ExitStack()
        self._chances, self._strides = Chances(director, current), Strides(current)
        current.measure = lambda: items.length(current.index + 1)
        self._coincidence: int | None = None
        self._turnovers: list[Turnover] | None = None
        self._schedules: list[TestedSchedule] | None = None
        self._turns: list[int] = []
        """The steps ahead at which one of those turns."""
        self._moving: list[tuple[Trend, int]] = []
        """Those that foretold the loop's end or a ramp's next rise before the latest jump, with their ticks."""
        self._landed_at = self._stages = 0
        self._optimizers_before = director.optimizers_built
        self.skipped = 0

    def steps(self) -> Iterator[Any]:
        current, items, director = self._pass, self._items, self._director
        has_left_early = True
        try:
            while items.pull():
                if current.steps_run == 0 and _is_part_of_a_model(items.ready[0]):
                    items.is_uniform = False
                yield items.ready.pop(0)
                if current.number or self._is_long_without_a_model():
                    self._undo.close()
                    director.end_step(current)
                    if not self._plan():
                        break
                else:
                    current.steps_run = current.index = current.index + 1
                    if current.index == _DRAWS_IN_VAIN and items.is_while and self._source.draws:
                        self._give_up_after_a_jump()
            has_left_early = False
        finally:
            self._undo.close()
            self._chances.close()
            if has_left_early and current.repeats and director.tracker.is_active:
                self._note_early_exit()
            self._tell(doubts.of_missed_landings(current), doubts.of_exact_lengths(current))
            if current.has_skipped and not director.has_backward:
                director.has_skipped_training |= KNOWN.lead_to_training(self._source.names)
            director.end(current, is_early=has_left_early)
            # In a cycle, a loader's iterator would keep its workers, and take five seconds for each when collected.
            current.measure = lambda: None

    def _give_up_after_a_jump(self) -> None:
        """A replay buffer that the skipped steps would have filled may have no valid sample to draw."""
        if any(each.has_skipped and each.loop.may_advance for each in self._director.thread.stack):
            raise RuntimeError(f"the loop at {place_text(self._pass.loop.line)} draws and draws without ending")

    def _is_long_without_a_model(self) -> bool:
        current, director = self._pass, self._director
        operations = director.tracker.operations - current.step.operations_before
        self._lead_in.note(current.index, len(director.tracker.blocks), is_first_half=operations < _WALK_TO_END // 2)
        if not (operations >= _WALK_TO_END or self._lead_in.has_begun_to_keep) or not self._items.is_uniform:
            return False
        length = self._items.length(current.index + 1)
        if not director.tracker.allocated or (length is not None and length < _LONGEST_SETUP):
            self._items.is_uniform = False
            return False
        if director.tracker.allocations == self._items.allocations_before:  # it works on the host
            return False
        director.announce()
        current.repeats = current.has_work = True
        self._walk_until = current.index + self._lead_in.steps_to_see_growth
        director.look_closely(current, self._lead_in.steps_to_see_growth)
        return True

    def _plan(self) -> bool:
        """Between two steps. False ends the loop."""
        current = self._pass
        if self._stop_after is not None:
            self._take_exits_if_last()
            return current.steps_run < self._stop_after
        if self._items.is_behind and current.length is not None and current.index >= current.length:
            return False
        if current.repeats and self._items.is_uniform and not self._items.ready:
            if self._director.has_ranks:
                self._plan_in_step_with_other_ranks()
            elif current.index >= self._walk_until and self._has_seen_enough():
                self._move_on()
        if self._turns and self._turns[0] <= current.index:
            del self._turns[0]
            self._director.on_change(current)
        for trend in current.take_passed_changes():
            is_of_an_inner_loop = trend.points[-1][0] < current.index - 1 and trend.condition.source.trims
            if (is_of_an_inner_loop or not trend.condition.source.ends_loop) and not trend.turns:
                self._director.on_change(current)
        self._take_exits_if_last()
        return True

    def _take_exits_if_last(self) -> None:
        current = self._pass
        is_last = current.steps_run + 1 == self._stop_after or current.index + 1 == current.length
        if is_last and current.has_skipped and current.loop.may_advance and not self._director.has_ranks:
            self._chances.take_exits()

    def _has_seen_enough(self) -> bool:
        current, director = self._pass, self._director
        if self._turnovers and self._follows_turnover():
            return False
        if not current.is_settled(director.request.steps - self._tail):
            return False
        if current.length is None:
            current.length = self._items.length(current.index)
        if not current.loop.may_cut and self._can_afford(_WHOLE):
            return False
        if self._items.is_of_settings(_SHORT) or self._is_preparing_data() or self._awaits_update():
            return False
        if director.request.estimate and self._is_a_sweep():
            return self._gives_up_the_sweep()
        if director.doubts_a_limit(current) and self._can_afford(_WALK_TO_END):
            return False
        if self._follows_turnover():
            return False
        if not self._has_sought_worst and director.request.estimate and not self._is_accumulating():
            self._has_sought_worst = True
            if self._seek_worst_batch():
                return False
        self._follow_schedules()
        # Reading the items first may lead to the errors at less cost.
        may_await_errors = not (self._items.is_searchable and current.loop.passes == 1)
        may_force = current.loop.may_advance and not self._is_accumulating()
        if may_force and (
            self._chances.take(may_walk=True, may_await_errors=may_await_errors) or self._takes_largest_draws()
        ):
            return False
        if director.request.estimate and director.fills_a_memo(current) and current.is_rising and not current.feeds:
            return not self._can_afford(_LONG_WALK)
        is_just_after_a_jump = current.has_skipped and current.steps_run < self._landed_at + _STEPS_FOR_NEW_KEYS
        if is_just_after_a_jump and director.holds_a_cache(current) and self._can_afford(_WALK_TO_END):
            return False
        if director.awaits_expiry(current) and any(current.rises[-10:]) and self._can_afford(_WALK_TO_END):
            director.look_closely(current)
            return False
        if director.request.estimate and director.awaits_ticks(current) and self._can_afford(_CHEAP_WALK * 4):
            director.look_closely(current)
            return False
        if current.is_widening and not self._knows_worst:
            return not self._can_afford(_LONG_WALK)
        if director.request.estimate and not self._knows_worst and not current.is_outer:
            return not (current.may_show_a_larger_step and self._can_afford(_WALK_TO_END))
        return True

    def _follows_turnover(self) -> bool:
        """True while steps are run in a row, since a jump or a forced branch would itself leave entries behind."""
        current, director = self._pass, self._director
        if self._turnovers is None:
            is_first = current.loop.passes == 1 and not (current.is_outer or current.limits())
            tables = director.tables_in_flux(current) if is_first else []
            self._turnovers = [Turnover(each.name, each.value, current.index) for each in tables]
        are_open = [each.look(current.index) for each in self._turnovers]
        if any(are_open) and self._can_afford(_WALK_TO_END):
            return True
        for each in self._turnovers:
            if (left := each.left_behind(current.number, current.index, director.tracker)) is not None:
                director.channel.send(left)
        self._turnovers = []
        return False

    def _is_a_sweep(self) -> bool:
        """Each step trains anew with settings of its own, so none stands for another."""
        current = self._pass
        builds_anew = self._director.optimizers_built - self._optimizers_before >= current.steps_run
        return builds_anew and not current.feeds and (self._items.are_settings or current.is_varied)

    def _gives_up_the_sweep(self) -> bool:
        if self._can_afford(_WHOLE):
            return False
        text = f"Not all the settings of the loop at {place_text(self._pass.loop.line)} were traced."
        self._director.channel.send(Gap(f"{text} Try it with the largest alone.", "blocks"))
        return True

    def _takes_largest_draws(self) -> bool:
        """True if the next step is given the largest of what the real loop would draw, such as a length."""
        current, director = self._pass, self._director
        director.draws.clear()
        for place, forecast in current.forecasts.items() if director.request.estimate and not current.is_outer else ():
            if forecast.formula.is_drawn and not forecast.was_drawn and current.loop.passes == 1:
                lengths = [each.length or each.measure() for each in director.thread.stack if each.number]
                largest = forecast.largest_draw(None if None in lengths else math.prod(filter(None, lengths)))
                director.draws |= {} if largest is None else {place: largest}
        if director.draws:
            current.step.periods.append(IRREGULAR)
            director.channel.send(Advanced(current.loop.written_at))
        return bool(director.draws)

    def _follow_schedules(self) -> None:
        """Branches that hang on one are then visited where they are taken, and not left to chance."""
        current = self._pass
        if self._schedules is not None or current.length is None or not current.loop.may_advance:
            return
        self._schedules = []
        for scheduler in self._director.schedulers(current):
            schedule = TestedSchedule(scheduler, (e.condition for e in current.trends.values()), self._director.rates)
            turns = schedule.turns(current.length - current.index) if schedule.tested_by else None
            if turns is not None and len(turns) * current.cost <= _LONG_WALK:
                self._schedules.append(schedule)
                self._turns = sorted({*self._turns, *(current.index + each for each in turns)})
                self._director.settle(schedule.tested_by)

    def _is_preparing_data(self) -> bool:
        """A pass over a loader that calls no model may build a vocabulary, on which the model's size hangs."""
        current = self._pass
        is_small = sum(each.elements for each in current.feeds) < _HOST_ELEMENTS and current.steps_run < _HOST_STEPS
        return not current.has_work and bool(current.feeds) and is_small and not current.is_rising

    def _is_accumulating(self) -> bool:
        """Gradients add up towards an optimizer's step that a branch ahead will take."""
        director, current = self._director, self._pass
        is_due = current.loop.trains and director.has_optimizer and not director.has_update
        return is_due and any(trend.condition.modulus for _, trend in current.next_changes())

    def _awaits_update(self) -> bool:
        """As `_is_accumulating`, where a library does the counting."""
        director, current = self._director, self._pass
        if director.has_update or not (current.loop.trains and director.has_optimizer) or self._is_accumulating():
            return False
        is_main_loop = bool(self._items.feeds) or current.length is None or current.length > _MOST_STEPS_TO_UPDATE
        if not is_main_loop or current.is_outer:
            return False
        return current.steps_run < _MOST_STEPS_TO_UPDATE or self._can_afford(_LONG_WALK)

    def _seek_worst_batch(self) -> bool:
        """True if the next steps are given one."""
        current = self._pass
        if not current.has_work:
            return False
        if current.feeds:
            batches = max(self._loaders.serve_worst(each, current) for each in current.feeds)
            self._knows_worst = all(each.is_indexed for each in current.feeds)
            self._walk_until = current.index + batches + 1 if batches else 0  # a wrapper may fetch one ahead
            return bool(batches)
        if current.is_outer or not current.loop.may_advance:
            return False
        self._knows_worst = self._undo.enter_context(longest_rows(self._source.names, sys._getframe()))
        if self._knows_worst:
            self._director.channel.send(Advanced(current.loop.written_at))
            current.step.periods.append(IRREGULAR)
        return self._knows_worst

    def _move_on(self) -> None:
        current = self._pass
        if any(not each.slope and current.steps_run < self._landed_at + 3 * tick for each, tick in self._moving):
            return  # a jump has bent its line, which takes three ticks to show again
        is_thorough = self._director.request.estimate and any(
            each.needs_every_visit for each in current.trends.values()
        )
        if is_thorough and not (is_thorough := self._can_afford(_LONG_WALK, 3)):
            self._tell(doubts.of_widening_branches(current))
        changes = current.next_changes(is_thorough=is_thorough)
        if not current.loop.may_advance:
            self._move_on_without_advancing(changes)
            return
        end = None if current.length is None else current.length - self._tail
        landings = [step - (not trend.condition.modulus and not trend.is_nested) for step, trend in changes]
        if self._coincidence is None:
            self._coincidence = current.next_coincidence()
        horizon, stage_end = _end_of(current, changes), None
        if horizon is None and (left := self._director.steps_foreseen(current)) is not None:
            horizon = stage_end = current.index + left
        foreseen = (*self._turns[:1], self._coincidence, current.next_landing(horizon))
        if stage_end is not None and self._stages < MOST_STAGES:
            foreseen += (max(current.index, stage_end - 1),)
        landings += [each for each in foreseen if each is not None and each >= current.index]
        stride, waypoints = self._strides.next_landing(), self._next_waypoint(changes, stage_end)
        target = min([*landings, *waypoints, *(each for each in (stride, end) if each is not None)], default=None)
        if target is None and self._may_end_by_itself():
            return
        if stage_end is not None and target is not None and stage_end - 1 <= target <= current.index:
            # A generator's `range` ends here, and its next may make other items.
            self._stages, self._walk_until = self._stages + 1, current.index + _STEPS_OF_A_NEW_STAGE
            self._director.look_closely(current)
            return
        if target is not None and (target <= current.index or self._is_cheaper_to_walk(target - current.index)):
            self._walk_until = target
            return
        if current.steps_sampled < min(3, current.steps_run - 1):  # its counters and lists must be seen to move
            self._director.look_closely(current)
            return
        is_sure = _end_of(current, changes) is not None or self._source.never_ends
        self._jump(target, is_to_end=target == (end if stage_end is None else stage_end - 1), is_sure=is_sure)
        if target is not None and target not in landings:
            self._strides.note_jump(is_stride=target == stride, is_waypoint=target in waypoints)

    def _jump(self, target: int | None, *, is_to_end: bool, is_sure: bool) -> None:
        """`is_sure` is false where the real loop may end before the target."""
        current = self._pass
        sources = ((each, each.condition.source) for each in current.trends.values() if each.slope)
        self._moving = [(each, each.tick) for each, source in sources if source.ends_loop or source.is_a_ramp]
        self._landed_at = current.steps_run + 1
        count = self._items.advance(None if target is None else target - current.index)
        if count is None and self._source.never_ends:
            count = sys.maxsize
        is_endless = count is None or count == sys.maxsize
        if self._director.request.estimate and not (self._knows_worst or current.is_outer or self._items.has_shown_all):
            self._tell(doubts.of_unseen_steps(current, is_endless=is_endless))
        if is_endless:
            self._director.skip(current, None, is_certain=count is not None)
            self._stop_after = current.steps_run + max(1, len(self._items.ready))
            return
        assert count is not None
        if len(self._items.ready) > 1:
            current.step.periods.append(IRREGULAR)
        self.skipped += count
        for schedule in self._schedules or ():
            schedule.advance(count)
        is_sure |= not (self._items.is_while or self._items.is_behind)
        is_to_end &= target is not None and current.index + count + len(self._items.ready) >= target
        self._director.skip(current, count, is_certain=is_sure, is_to_end=is_to_end or self._items.has_shown_all)

    def _move_on_without_advancing(self, changes: list[tuple[int, Trend]]) -> None:
        """The script did not survive a jump, so a branch is reached only by running every step before it."""
        current, director = self._pass, self._director
        end = _end_of(current, changes)
        ahead = [(step, trend.condition) for step, trend in changes if end is None or step < end]
        if ahead and (ahead[0][0] - current.index) * current.cost + current.loop.spent_on_walks <= _WHOLE // 2:
            current.loop.spent_on_walks += (ahead[0][0] - current.index) * current.cost
            self._walk_until = ahead[0][0] + 1
            return
        if self._items.is_searchable and current.loop.passes == 1 and self._can_afford(_LONG_WALK):
            return  # nor can its items be read ahead for a rare one
        for step, condition in ahead:
            if condition.source.guards_work:
                text = f"The branch at {place_text(condition.place[:2])} was not reached: it turns at step {step:,}."
                director.channel.send(Gap(f"{text} Set the script's options so that it turns sooner.", "blocks"))
        lengths = (each.length or each.measure() for each in director.thread.stack if each.number)
        self._tell(doubts.of_branches_in_later_passes(current, math.prod(filter(None, lengths))))
        for step, trend in changes:  # what the last step does before it leaves, such as a final evaluation
            if step == end and trend.condition.source.ends_loop and trend.condition.source.called:
                trend.force_a_turn()
        count = None if end is None else end - current.index - 1
        self.skipped += count or 0
        director.skip(current, count, is_certain=end is not None and not ahead)
        self._stop_after = current.steps_run + (count is None or count >= 0)

    def _plan_in_step_with_other_ranks(self) -> None:
        current, director = self._pass, self._director
        if current.steps_run < (4 if current.is_outer else max(7, director.request.steps - 1)):
            if director.request.estimate and current.steps_run == 4:
                for feed in current.feeds:
                    self._loaders.serve_worst(feed, current)
            return
        current.length = current.length or self._items.length(current.index)
        if self._items.is_of_settings(_SHORT) or self._awaits_update():
            return
        end = force_changes(current)
        count = None if end is None else end - current.index - 1
        director.skip(current, count, is_certain=end is not None)
        self._stop_after = current.steps_run + 1

    def _may_end_by_itself(self) -> bool:
        """An episode or a search has no length, but is often short. What it keeps is then seen whole."""
        return self._items.is_while and self._pass.is_rising and self._can_afford(_WALK_TO_END)

    def _is_cheaper_to_walk(self, steps: int) -> bool:
        current = self._pass
        if self._items.is_made_by_model and current.is_rising and self._can_afford(_CHEAP_WALK, steps):
            self._director.look_closely(current)
            return True  # its items cannot be passed over, so a jump would leave whatever else reads them behind
        if self._director.request.estimate:
            return steps <= 1 or self._can_afford(_CHEAP_WALK * 4, steps) if not current.feeds else steps <= 0
        return steps <= 3 and not current.is_outer and not current.feeds

    def _can_afford(self, budget: int, steps: int = 1) -> bool:
        loop, cost = self._pass.loop, max(self._pass.cost, 20) * steps
        if loop.spent_on_walks + cost > budget:
            return False
        loop.spent_on_walks += cost
        return True

    def _next_waypoint(self, changes: list[tuple[int, Trend]], stage_end: int | None) -> list[int]:
        """A schedule that no comparison shows, such as `SIZES[step // 1000]`, may have its largest step midway."""
        current = self._pass
        is_cheap = current.cost < _CHEAP_WALK and (self._director.request.estimate or not current.is_outer)
        if self._waypoints is None and (not is_cheap or current.loop.is_flat or current.feeds or current.is_widening):
            self._waypoints = []
        if self._waypoints is None or current.has_changed != self._had_changed:  # a change may have moved the end
            if self._waypoints != [] and (end := _end_of(current, changes)) is not None:
                self._waypoints = [end * part // 7 for part in range(1, 7)]
            else:
                self._waypoints = (
                    []
                    if self._items.is_while or self._waypoints == []
                    else [3**power + power for power in range(5, 11)]
                )
            self._had_changed = current.has_changed
        if self._items.is_behind and current.length is None:  # but a generator's `range` can be moved on
            ahead = [stage_end * part // 7 for part in range(1, 7)] if stage_end and self._waypoints else []
            return [each for each in ahead if each >= current.index][:1]
        return [each for each in self._waypoints if each >= current.index][:1]

    def _tell(self, *gaps: Iterator[Gap]) -> None:
        for gap in chain(*gaps):
            self._director.channel.send(gap)

    def _note_early_exit(self) -> None:
        """Early stopping on a trial's values says nothing about the real run's."""
        current = self._pass
        is_foreseen = any(
            each.condition.source.ends_loop and each.slope and each.points[-1][0] == current.index
            for each in current.trends.values()
        )
        length = current.length or self._items.length(current.index + 1)
        if not is_foreseen and length is not None and length > current.index + 1:
            self._director.channel.send(Skipped(current.number, length - current.index - 1, is_certain=False))

    @property
    def _tail(self) -> int:
        """The steps that are run at the loop's end. A loader's last batch may be a short one, and a ramp shows late."""
        has_ramp = any(each.condition.source.is_repeatable for each in self._pass.trends.values())
        return 2 if self._items.feeds or has_ramp else 1


def force_changes(current: Pass) -> int | None:
    """For a pass that gets one more step: it takes every branch that lies ahead. Returns where the real loop ends."""
    changes = current.next_changes()
    end = _end_of(current, changes)
    for step, trend in changes if current.loop.may_advance else ():
        if trend.condition.is_momentary and (end is None or step < end):
            trend.condition.forced = trend.condition.rare_outcome
            if trend.condition.modulus and trend.condition.source.trims:
                current.shortest_clearing = min(trend.period, current.shortest_clearing or trend.period)
    return end


def _end_of(current: Pass, changes: list[tuple[int, Trend]]) -> int | None:
    return min((step for step, trend in changes if trend.condition.source.ends_loop), default=current.length)


def _is_part_of_a_model(item: object) -> bool:
    parts = item if isinstance(item, tuple) and len(item) <= 4 else (item,)
    return any(issubclass(type(each), torch.nn.Module | torch.nn.Parameter) for each in parts)
