"""One process's trace, with its loops and loaders sorted out."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TypeVar

from memlint.probe.trace import (
    Allocated,
    Backward,
    Bound,
    Event,
    Freed,
    Line,
    LoaderUsed,
    LoopBegan,
    LoopEnded,
    Outgrown,
    Site,
    Skipped,
    Started,
    Stepped,
)

Kind = TypeVar("Kind", bound=Event)
_BACKWARDS_TO_PICK_A_LOADER = 5
"""The first step may label the data through another loader, between its own draw and its backward pass."""


@dataclass(eq=False)
class Pass:
    """One pass of one loop, such as an epoch of validation."""

    number: int
    loop: int
    line: Line | None
    written_at: Line | None
    parent: Pass | None
    trains: bool = False
    is_unrolled: bool = False
    """It piles up what a backward pass later in the same step frees, as a loop over time does."""
    is_outer: bool = False
    steps: list[Stepped] = field(default_factory=list)
    levels: list[int] = field(default_factory=list)
    """Bytes on the device after each step."""
    skips: list[Skipped] = field(default_factory=list)
    loops_before_backward: Counter[int] = field(default_factory=Counter)
    """How often each ran in one of its steps, without a loader."""

    @property
    def is_part_of_each_step(self) -> bool:
        """As a teacher's passes over a batch are."""
        around = self.parent
        return around is not None and around.loops_before_backward[self.loop] >= max(2, len(around.steps))

    @property
    def repeats(self) -> bool:
        return bool(self.steps) and self.steps[-1].repeats

    @property
    def length(self) -> int | None:
        """Of the real loop."""
        counts = [each.count for each in self.skips]
        return None if None in counts else len(self.steps) + sum(filter(None, counts))

    @property
    def outer_passes(self) -> list[Pass]:
        return [] if self.parent is None else [self.parent, *self.parent.outer_passes]


class Trace:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.device: str | None = None
        self.sites: dict[int, Site] = {}
        self.passes: dict[int, Pass] = {}
        self.trains = False
        self._ended_in_this_step: list[Pass] = []
        self.peak = 0
        """Of the tensors in the steps that were run."""
        self._by_kind: defaultdict[type, list[Event]] = defaultdict(list)
        self._open: list[Pass] = []
        self._sizes: dict[int, int] = {}
        self._allocated = 0
        self._drawn_to_train: list[LoaderUsed] = []

    def bounds(self) -> list[Bound]:
        outgrown = {each.holder for each in self.all(Outgrown)}
        return [each for each in self.all(Bound) if each.holder not in outgrown]

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self._by_kind[kind] if isinstance(each, kind)]

    @property
    def training_loader(self) -> LoaderUsed | None:
        """The one last drawn from before most of the first backward passes. None if its batch size is not known."""
        drawn = self._drawn_to_train
        found = max(drawn, key=drawn.count) if drawn else next(iter(self.all(LoaderUsed)), None)
        return found if found is not None and found.batch_size is not None else None

    @property
    def fixed_loaders(self) -> list[LoaderUsed]:
        """Those with the training loader's size are taken to share its setting, and follow it."""
        training = self.training_loader
        used = dict.fromkeys(self.all(LoaderUsed))
        return [each for each in used if training and each.own_batch_size != training.own_batch_size]

    def take(self, event: Event) -> None:
        self.events.append(event)
        if type(event) is Allocated:
            self._sizes[event.block] = event.size if self.sites[event.site].line or event.role != "other" else 0
            self._allocated += self._sizes[event.block]
            self.peak = max(self.peak, self._allocated)
        elif type(event) is Freed:
            self._allocated -= self._sizes.pop(event.block, 0)
        else:
            self._by_kind[type(event)].append(event)
            self._follow(event)

    def _follow(self, event: Event) -> None:
        match event:
            case Started():
                self.device, self.peak = event.device, 0
            case Site():
                self.sites[event.number] = event
            case LoopBegan():
                self._open.append(
                    Pass(event.number, event.loop, event.line, event.written_at, self._open[-1] if self._open else None)
                )
                self.passes[event.number] = self._open[-1]
            case Stepped() if (current := self.passes.get(event.number)) is not None:
                current.steps.append(event)
                current.levels.append(self._allocated)
                if event.repeats:
                    self._ended_in_this_step = [e for e in self._ended_in_this_step if current not in e.outer_passes]
                for outer in current.outer_passes if event.repeats and (event.drew_batch or event.index > 16) else ():
                    outer.is_outer = True
            case Skipped() if event.number in self.passes:
                self.passes[event.number].skips.append(event)
            case LoopEnded():
                self._ended_in_this_step += [each for each in self._open if each.number == event.number]
                self._open = [each for each in self._open if each.number != event.number]
            case Backward():
                self.trains = True
                if len(self._drawn_to_train) < _BACKWARDS_TO_PICK_A_LOADER:
                    self._drawn_to_train += self.all(LoaderUsed)[-1:]
                for each in self._open:
                    each.trains = True
                for each in self._ended_in_this_step:
                    has_risen = each.levels[-1:] > each.levels[1:2] and not any(step.drew_batch for step in each.steps)
                    around = next((one for one in each.outer_passes if one.repeats or one in self._open), None)
                    if around is not None and not any(step.drew_batch for step in each.steps):
                        around.loops_before_backward[each.loop] += 1
                    each.is_unrolled = has_risen and around in self._open[-1:]
                self._ended_in_this_step = []
