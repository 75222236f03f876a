"""Every allocation of a run on the virtual GPU, in order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from memlint.runtime.allocator import Requests
from memlint.runtime.recording import Line, Recording
from memlint.sizes import MIB

_WORKSPACE = 8_519_680
_WORKSPACE_FROM_HOPPER = 32 * MIB


class Block(NamedTuple):
    size: int
    part: str
    layer: tuple[str | None, str] | None
    """Its name within the model, and its class."""
    line: Line | None


@dataclass(frozen=True)
class History:
    events: list[int]
    """Numbers of blocks, from 1: positive where one is allocated, negative where it is freed."""
    blocks: list[Block]

    @classmethod
    def of(cls, recording: Recording) -> History | None:
        """With the workspaces that cuBLAS takes from the allocator: one for forward, and one for backward's thread."""
        facts = recording.facts
        if not facts.get("history"):
            return None
        events = list(facts["history"])
        blocks = [
            Block(size, part, (layer[0], layer[1]) if layer else None, (line[0], line[1]) if line else None)
            for size, part, layer, line in facts["blocks"]
        ]
        for position in reversed(facts["workspaces"]):
            blocks.append(
                Block(_WORKSPACE_FROM_HOPPER if facts["capability"][0] >= 9 else _WORKSPACE, "other", None, None)
            )
            events.insert(position, len(blocks))
        return cls(events, blocks)

    def requests(self) -> Requests:
        return [(abs(each), self.blocks[each - 1].size if each > 0 else 0) for each in self.events]

    def has_shape_of(self, other: History) -> bool:
        return self.events == other.events

    def extrapolated(self, other: History, fraction: float) -> History:
        """Each block's size on the line through its size here (0) and in the other history (1)."""
        pairs = zip(self.blocks, other.blocks, strict=True)
        return replace(
            self, blocks=[a._replace(size=max(0, round(a.size + (b.size - a.size) * fraction))) for a, b in pairs]
        )
