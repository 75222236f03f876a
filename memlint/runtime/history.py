"""Every allocation of a job on one card, in order."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from memlint.probe.trace import Layer, Line, LoaderUsed, Phase, Role
from memlint.runtime.allocator import EMPTY_CACHE, Requests, Settings
from memlint.runtime.traces import Pass


@dataclass(slots=True, eq=False)
class Block:
    size: int
    role: Role
    layer: Layer | None
    line: Line | None
    stream: int = 0


@dataclass(eq=False)
class Stretch:
    """What lies between two loops, or two steps of one."""

    trains: bool = False


class Moment(NamedTuple):
    """What the script was doing."""

    during: Pass | None = None
    shape: tuple[int, ...] | None = None
    """Of the model's latest input."""
    loader: LoaderUsed | None = None
    stretch: Stretch | None = None

    @property
    def is_training(self) -> bool:
        """An epoch trains, but not all that it runs beside its loops does."""
        if self.during is None or (self.during.is_outer and self.during.trains):
            return self.stretch is None or self.stretch.trains
        return self.during.trains or self.during.is_unrolled or self.during.is_part_of_each_step


@dataclass
class History:
    events: list[int] = field(default_factory=list)
    """Numbers of blocks, from 1: positive where one is allocated, negative where it is freed. Or `EMPTY_CACHE`."""
    blocks: list[Block] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    moments: list[tuple[int, Moment]] = field(default_factory=list)
    """Each with the position in `events` from which it holds."""
    step_ends: list[int] = field(default_factory=list)
    """Positions in `events`."""

    def allocate(self, block: Block) -> int:
        self.blocks.append(block)
        self.events.append(len(self.blocks))
        return len(self.blocks)

    def requests(self) -> Requests:
        blocks = self.blocks
        return [
            (each, blocks[each - 1].size, blocks[each - 1].stream) if each > EMPTY_CACHE else (-each, 0, 0)
            for each in self.events
        ]

    def moment_at(self, position: int) -> Moment:
        index = bisect_right(self.moments, position - 1, key=lambda each: each[0])
        return self.moments[index - 1][1] if index else Moment()

    def phase_at(self, position: int) -> Phase:
        """Of the allocation at this position, from 1."""
        if self.blocks[self.events[position - 1] - 1].role == "optimizer":
            return "update"
        return "training" if self.moment_at(position).is_training else "evaluation"
