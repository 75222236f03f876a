"""What is in memory at the peak."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from memlint.runtime.allocator import Allocator
from memlint.runtime.history import Block, History
from memlint.runtime.recording import Pass, Recording

PARTS = ("weights", "gradients", "optimizer", "activations", "inputs", "other")


@dataclass(frozen=True)
class Peak:
    event: int
    blocks: list[Block]
    """With the sizes that the allocator gave them."""

    @classmethod
    def of(cls, history: History) -> Peak:
        requests, allocator = history.requests(), Allocator()
        highest = event = 0
        for index, request in enumerate(requests, 1):
            allocator.replay([request])
            if allocator.allocated > highest:
                highest, event = allocator.allocated, index
        allocator = Allocator()
        allocator.replay(requests[:event])
        return cls(
            event, [history.blocks[number - 1]._replace(size=span.size) for number, span in allocator.in_use.items()]
        )

    @property
    def size(self) -> int:
        return sum(each.size for each in self.blocks)

    def parts(self) -> dict[str, int]:
        return {part: sum(each.size for each in self.blocks if each.part == part) for part in PARTS}

    def largest(self, field: str, count: int) -> list[tuple[Any, int]]:
        """By `line` or by `layer`."""
        totals: Counter[object] = Counter()
        for block in self.blocks:
            if key := getattr(block, field):
                totals[key] += block.size
        return totals.most_common(count)


def pass_at(recording: Recording, event: int) -> Pass | None:
    """The innermost one that was running at this event of the history."""
    event -= len(recording.facts["workspaces"])
    around = [each for each in recording.passes.values() if each.samples and each.samples[0].event < event]
    around = [each for each in around if event <= each.samples[-1].event or each.counted_by != "loader"]
    return around[-1] if around else None
