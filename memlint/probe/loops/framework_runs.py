"""The real run that a framework was set up for, and how its counters and schedulers follow the skipped steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .director import Director
from .passes import Pass
from .schedules import TestedSchedule

_MOST_TURNS = 64


@dataclass
class FrameworkRun:
    epochs: float = math.inf
    batches: float = math.inf
    """In all."""
    batches_an_epoch: Callable[[int], float] = float
    is_certain: bool = True
    """False where the shortened epochs do more than the real ones."""
    accumulated: tuple[int, int] = (1, 1)
    """Batches to an update: in the real run, and in the trial."""
    schedulers: Callable[[], list[tuple[Any, bool]]] = list
    """Each with whether it steps by epochs."""
    is_over: bool = False
    """The adapter ends the run after this epoch."""
    is_between_epochs: bool = False
    """The next loader is the next epoch's, even if it has another size than the last."""
    epochs_skipped: int = 0
    batches_skipped: int = 0
    _tested: dict[Any, tuple[TestedSchedule, bool]] = field(default_factory=dict)

    def real_epochs(self, batches_an_epoch: float) -> float:
        return min(self.epochs, self.batches / batches_an_epoch if self.batches < math.inf else math.inf)

    def real_updates(self, updates: int) -> int:
        return (updates * self.accumulated[1] + self.batches_skipped) // self.accumulated[0]

    def find_tested_schedulers(self, director: Director) -> None:
        for scheduler, is_by_epoch in self.schedulers():
            schedule = TestedSchedule(scheduler, director.conditions.values(), director.rates)
            if scheduler not in self._tested and schedule.tested_by and schedule.turns(1) is not None:
                self._tested[scheduler] = schedule, is_by_epoch
                director.settle(schedule.tested_by)

    def next_landing(self, current: Pass, end: int, batches_a_step: float, *, is_of_epochs: bool) -> int | None:
        """The next step before `end` that shows something new."""
        found = [step for step, trend in current.next_changes() if not trend.condition.modulus and step < end]
        for schedule, pace in self._paces(batches_a_step, is_of_epochs):
            turns = schedule.turns(int((end - current.index) * pace)) if pace else None
            if turns and len(turns) <= _MOST_TURNS:
                found.append(current.index + int(turns[0] / pace))
        return min(filter(None, [*found, current.next_landing(end)]), default=None)

    def advance(self, steps: int, batches_a_step: float, *, is_of_epochs: bool) -> None:
        self.epochs_skipped += steps * is_of_epochs
        self.batches_skipped += int(steps * batches_a_step)
        for schedule, pace in self._paces(batches_a_step, is_of_epochs):
            schedule.advance(int(steps * pace))

    def _paces(self, batches_a_step: float, is_of_epochs: bool) -> list[tuple[TestedSchedule, float]]:
        """Each tested scheduler, with its steps in one of the pass's."""
        return [
            (schedule, float(is_of_epochs) if is_by_epoch else batches_a_step / self.accumulated[0])
            for schedule, is_by_epoch in self._tested.values()
        ]
