"""Follows a learning-rate scheduler whose state the loop tests, as in `if scheduler.get_last_lr()[0] > before`."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from .conditions import Condition

_MOST_STEPS = 200_000


class TestedSchedule:
    """Its steps are the scheduler's own."""

    def __init__(self, scheduler: Any, conditions: Iterable[Condition], earlier_rates: Iterable[float]) -> None:
        """The script may have seen the rate as it was before the scheduler stepped."""
        self._scheduler = scheduler
        rates = (each["lr"] for each in scheduler.optimizer.param_groups)
        state = {*earlier_rates, *rates, getattr(scheduler, "T_cur", None)}
        has_restarts = hasattr(scheduler, "T_cur")
        self.tested_by = [
            each
            for each in conditions
            if each.source.guards_work
            and not each.modulus
            and any(
                operand in state and (operand or type(operand) is not int or has_restarts) for operand in each.operands
            )
        ]

    def turns(self, steps: int) -> list[int] | None:
        """In how many steps the rate rises again, or passes a value that it is tested against. None if not known."""
        parameters = inspect.signature(self._scheduler.step).parameters.values()
        if steps > _MOST_STEPS or any(each.default is each.empty for each in parameters):
            return None
        rates = self._rates_ahead(steps)
        marks = {value for each in self.tested_by for value in each.operands}
        states = [(after > before, *(after > mark for mark in marks)) for before, after in pairwise(rates)]
        return [step for step, (before, after) in enumerate(pairwise(states), 1) if before != after]

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._scheduler.step()

    def _rates_ahead(self, steps: int) -> list[float]:
        # The weights and the optimizer's state are not copied, only the settings of its groups.
        optimizer = copy.copy(self._scheduler.optimizer)
        optimizer.param_groups = [dict(each) for each in optimizer.param_groups]
        optimizer.step = self._scheduler.optimizer.step
        scheduler = copy.deepcopy(self._scheduler, {id(self._scheduler.optimizer): optimizer})
        rates = [scheduler.get_last_lr()[0]]
        for _ in range(steps):
            scheduler.step()
            rates.append(scheduler.get_last_lr()[0])
        return rates
