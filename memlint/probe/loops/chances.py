"""Explores the branches that no counter decides. The real loop may take them at any step, so one step is made to.

One that keeps something is taken again, to see whether it does each time. Its odds are then read off its test, or
counted in more steps, and the trace gets it as a branch of that period. `Chance.gap` tells what stays open.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from dataclasses import dataclass

from ..trace import IRREGULAR, Advanced, Forced
from .chance import TIMES_TO_MEASURE, Chance
from .director import Director
from .passes import Pass
from .reading import KNOWN

_LEAST_KEPT, _LARGEST_PEAK = 2048, 2**38
_MOST_PLATEAUS, _MOST_TRIMMED, _MOST_REPEATS, _MOST_VISITS_IN_VAIN = 10, 24, 200, 8
_OPERATIONS_TO_REPEAT, _OPERATIONS_TO_WATCH, _BYTES_TO_WATCH = 100_000, 150_000, 2**34
_TIMES_FOR_A_PERIOD = 4
"""In one pass. A branch that is taken less often is taken just that often, or left to the loop around."""


@dataclass
class _Visit:
    chance: Chance
    peak_before: int
    """Of the pass's steps."""
    operands_before: tuple[float, float]
    visits_before: int
    """To the periodic branches that lead to it."""

    @property
    def has_raised_a_capacity(self) -> bool:
        """As after `if rows > len(table):` has doubled the table. Forcing that again and again would never end."""
        before, now = self.operands_before, self.chance.condition.operands
        return all(type(each) is int for each in now) and max(now) > 1.4 * max(before) > 0


class Chances:
    """Of one pass."""

    def __init__(self, director: Director, current: Pass) -> None:
        self._director, self._pass = director, current
        self._visit: _Visit | None = None
        self._replays: Counter[Chance] = Counter()

    def take(self, *, may_walk: bool, may_await_errors: bool = False) -> bool:
        """Between two steps. True if the next one must be run."""
        current = self._pass
        if self._visit is not None and self._is_under_way(self._visit):
            return not self._visit.chance.is_armed or self._visit.chance in current.latest_chances
        for chance in list(current.chances):
            if chance.is_armed or not self._is_open(chance):
                continue
            if chance.odds is not None and not chance.is_handler:
                is_due = self._is_due_by_its_odds(chance)
            elif chance.kept or chance.is_handler:
                if (may_await_errors if chance.is_handler else may_walk) and self._watches(chance):
                    return True
                is_due = chance.odds is not None and not chance.is_handler and self._is_due_by_its_odds(chance)
            else:
                is_due = not chance.times_forced and self._choose_way(chance)
            if is_due:
                self._force(chance)
                return chance in current.latest_chances or any(each in current.latest_chances for each in chance.behind)
        return False

    def take_exits(self) -> None:
        """Before the last step, where a branch that ends the loop hides nothing."""
        for chance in self._pass.latest_chances:
            way = chance.unexplored_way()
            is_its_exit = way is not None and chance.arm(way).leaves and chance.loops[-1] is self._pass.loop
            if is_its_exit and self._is_open(chance) and self._may_force(chance, bool(way)):
                chance.way = way
                self._force(chance)
                return

    def close(self) -> None:
        if self._visit is not None:
            for each in (self._visit.chance, *self._visit.chance.behind):
                each.set_armed(False)

    def _is_open(self, chance: Chance) -> bool:
        """False for a counter, or what may be that of an outer loop which has not moved yet."""
        condition = chance.condition
        is_inner = not self._pass.is_outer and any(e.number for e in self._director.thread.stack if e is not self._pass)
        if is_inner and condition.bar is None and not self._director.rates.isdisjoint(condition.operands):
            return False  # the loop around may step a scheduler
        trends = [(each, each.trends.get(condition.place)) for each in self._director.thread.stack]
        return chance.way is not None or not any(
            trend
            and (trend.slope or (len(trend.points) < 2 and each is not self._pass and not condition.follows_values))
            for each, trend in trends
        )

    def _choose_way(self, chance: Chance) -> bool:
        way = chance.unexplored_way()
        if way is None or chance.arm(way).leaves or not self._may_force(chance, way):
            return False
        chance.way = way
        return True

    def _may_force(self, chance: Chance, way: bool) -> bool:
        request = self._director.request
        is_allowed = request.write_guard and list(chance.line) not in request.unforced_branches
        return is_allowed and not chance.is_handler and chance.arm(way).is_safe_to_force(KNOWN)

    def _force(self, chance: Chance) -> None:
        current, director = self._pass, self._director
        for each in (chance, *chance.behind):
            each.set_armed(True)
        self._visit = _Visit(chance, max(current.peaks), chance.condition.operands, _visits_to(chance))
        current.forced_at = None
        current.host_of = chance
        director.look_closely(current)
        director.channel.send(Advanced(current.loop.written_at))

    def _is_under_way(self, visit: _Visit) -> bool:
        """What a branch has changed shows best a step later: gradients that it has freed are back by then."""
        current, chance = self._pass, visit.chance
        if current.forced_at is None:
            path = (chance, *chance.behind)
            is_ahead = any(trend.is_awaited and trend.next_change(current.index) for e in path for trend in e.within)
            is_ahead &= _visits_to(chance) < visit.visits_before + _MOST_VISITS_IN_VAIN
            if chance.is_armed and (is_ahead or current.steps_run < self._deadline(visit)):
                return True
            self.close()
            chance.is_settled, self._visit = chance.times_forced > 0, None
            current.chances.pop(chance, None)
            return False
        rises = current.rises[current.forced_at :][:2]
        sets_something = self._director.request.estimate and chance.arm(bool(chance.way)).acts_on_later_steps
        if len(rises) < 2 and (not current.is_outer or rises[0] != current.usual_rise or sets_something):
            return True
        self._visit = None
        if chance.odds is not None:
            return False
        kept = sum(rises) - len(rises) * current.usual_rise
        if kept < _LEAST_KEPT or (chance.within and chance.way not in chance.storing):
            kept = 0
        peak_rise = max(current.peaks[current.forced_at :]) - visit.peak_before - len(rises) * current.usual_rise
        has_widened = peak_rise > 0
        if chance.times_forced > 1 and peak_rise > 8 * kept:  # what stays is only the larger batch
            kept = 0
        if has_widened and visit.has_raised_a_capacity:
            chance.is_widening = True
        elif self._is_worth_another(chance, kept, has_widened=has_widened):
            self._force(chance)
            return True
        return False

    def _deadline(self, visit: _Visit) -> int:
        """It is not evaluated in every step, and then not waited for."""
        return self._pass.chances.get(visit.chance, 0) + 2

    def _is_worth_another(self, chance: Chance, kept: int, *, has_widened: bool) -> bool:
        times, source, director = chance.times_forced, chance.condition.source, self._director
        can_afford = times < _MOST_REPEATS and times * self._pass.cost < _OPERATIONS_TO_REPEAT
        if kept and (ticks := self._ticks(chance)):
            return times < ticks
        if kept:
            is_trimmed = chance.arm(bool(chance.way)).takes_away(KNOWN) and can_afford
            if times < (_MOST_TRIMMED if is_trimmed else 2):
                return True
            self._note_keeping(chance, kept)
            return False
        if source.restarts_streak:  # each plateau takes its patience
            patience, length = max(1, *chance.condition.operands), self._pass.length
            is_due = has_widened and times < (_MOST_PLATEAUS if length is None else length // patience)
            chance.is_widening = is_due and not can_afford and times >= _MOST_PLATEAUS
            return is_due and not chance.is_widening
        # The first time may only show the arm's own peak. A rise after that is one of a curriculum.
        if not (has_widened and director.request.estimate) or director.tracker.peak > _LARGEST_PEAK:
            return False
        chance.is_widening = not can_afford and times > 1
        return can_afford

    def _note_keeping(self, chance: Chance, kept: int) -> None:
        current, condition = self._pass, chance.condition
        evaluations = max(1, current.latest_chances[chance])
        lengths = [each.length or each.measure() for each in self._director.thread.stack if each.number]
        steps = None if None in lengths else math.prod(filter(None, lengths))
        period = max((each.period for each in chance.within), default=1)
        room = self._director.room_for_rare_items(current)
        if condition.source.is_of_powers:
            room = (steps or sys.maxsize).bit_length()
        chance.kept, chance.is_bounded = kept, room is not None
        chance.most_times = room or (None if steps is None else steps * evaluations // period)
        chance.times_a_step[current.loop] = evaluations / period
        if condition.source.origins.are_a_uniform_draw and (below := condition.share_below_its_bar()) is not None:
            chance.odds = below if (condition.is_true_below_its_bar == chance.way) else 1 - below

    def _watches(self, chance: Chance) -> bool:
        """True while steps are run to count how often it is taken."""
        director, tracker = self._director, self._director.tracker
        if chance.is_handler and chance.way is None and chance.unexplored_way() in chance.storing:
            chance.way = True
        if chance.way is None or chance.is_settled or chance not in self._pass.latest_chances:
            return False
        times = chance.outcomes[chance.way]
        # A record is broken ever more seldom. Where the arithmetic is skipped, values show nothing.
        gets_rarer = chance.arm(chance.way).is_record or chance.condition.source.is_of_powers
        if gets_rarer or chance.is_mask or (director.request.estimate and not times):
            return False
        operations, turnover = chance.watched_from = chance.watched_from or (tracker.operations, tracker.turnover)
        can_afford = (
            tracker.operations - operations < _OPERATIONS_TO_WATCH and tracker.turnover - turnover < _BYTES_TO_WATCH
        )
        if can_afford and times < TIMES_TO_MEASURE * (1 if chance.is_handler else 2):
            if chance.is_handler and times:
                director.look_closely(self._pass)
            return True
        if times > director.request.estimate and not chance.is_handler:
            chance.odds = times / chance.outcomes.total()
        return False

    def _is_due_by_its_odds(self, chance: Chance) -> bool:
        """Each pass takes it anew, as it does a periodic branch."""
        current, stack = self._pass, self._director.thread.stack
        rate = chance.times_a_step.get(current.loop, 0) * (chance.odds or 0)
        if not rate or chance.is_settled:
            return False
        expected = rate * (current.length or math.inf)
        outer = next((each for each in reversed(stack[: stack.index(current)]) if each.number), None)
        if outer is not None and expected < 1 / 2:
            chance.times_a_step[outer.loop] = expected / (chance.odds or 1)
            return False
        is_periodic = outer is None or expected >= _TIMES_FOR_A_PERIOD
        current.periods_of[chance] = max(2, round(1 / rate)) if is_periodic else IRREGULAR
        if not current.steps_sampled:
            self._director.look_closely(current)
        self._replays[chance] += 1
        return self._replays[chance] <= (2 if is_periodic else round(expected))

    def _ticks(self, chance: Chance) -> int:
        """How often a branch that a clock opens is taken in a loop that a clock ends. 0 for any other."""
        limits = [each.condition for each in self._pass.trends.values() if each.condition.source.is_clock]
        ends = [max(each.operands) for each in limits if each.source.ends_loop]
        period = max(chance.condition.operands) if chance.condition.source.is_clock else 0
        ticks = int(min(ends) / period) if ends and period > 0 else 0
        return ticks if ticks <= _MOST_REPEATS else 0


def _visits_to(chance: Chance) -> int:
    return sum(trend.visits for each in (chance, *chance.behind) for trend in each.within)


def decide(director: Director, chance: Chance, outcome: bool) -> bool:
    """At each evaluation. Gives the outcome that the script is to see."""
    stack = director.thread.stack
    forced = [each for current in stack for each in current.step.forced if each is not chance]
    if not chance.outcomes:
        chance.behind = forced
        chance.within = [trend for each in stack[-1:] for trend in each.step.visited if trend.period > 1]
    chance.loops = [each.loop for each in stack]
    for each in stack:
        each.chances[chance] = each.steps_run
        each.step.chances[chance] += 1
    if chance.is_armed and chance.way is not None:
        _note_forcing(director, chance)
        return chance.way
    if forced and not chance.behind and chance.outcomes and not chance.outcomes[outcome]:
        chance.is_settled = True  # another branch leads to it, and that one's odds are its own
    if chance.kept and chance.within and not forced and outcome == chance.way == chance.latest:
        _leave_to_its_period(chance)
    chance.outcomes[outcome] += 1
    chance.latest = outcome
    if outcome == chance.way and not forced and (host := next((e for e in reversed(stack) if e.repeats), None)):
        if chance.is_handler:
            host.periods_of.setdefault(chance, max(2, chance.outcomes.total() // chance.outcomes[outcome]))
            director.look_closely(host)
        if (chance.kept or chance.is_handler) and not host.step.periods:
            host.step.periods.append(host.periods_of.get(chance, IRREGULAR))
    return outcome


def _leave_to_its_period(chance: Chance) -> None:
    """It now goes this way by itself at each visit to the periodic branch around it, as after a warm-up."""
    chance.kept, chance.is_settled = 0, True
    for trend in chance.within:
        trend.visits = 0


def _note_forcing(director: Director, chance: Chance) -> None:
    chance.set_armed(False)
    chance.times_forced += 1
    for each in director.thread.stack:
        each.step.forced.append(chance)
        if each.host_of is chance:
            each.forced_at = len(each.rises)
            each.step.periods.append(each.periods_of.get(chance, IRREGULAR))
    is_a_guess = chance.odds is None and (chance.is_mask or chance.condition.source.origins.are_accidents(KNOWN))
    director.channel.send(Forced(chance.line, is_a_guess))
