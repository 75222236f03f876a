"""What is in memory at the peak."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, get_args

from memlint.probe.trace import Layer, Phase, Role
from memlint.runtime.allocator import allocator_for
from memlint.runtime.history import Block, History, Moment

_INDEX, _FEWEST_REPEATS = re.compile(r"\b\d+(?=\.\D)"), 4


@dataclass(frozen=True)
class Peak:
    position: int
    moment: Moment
    phase: Phase
    blocks: list[Block]
    """With the sizes that the allocator gave them."""

    @classmethod
    def of(cls, history: History) -> Peak:
        requests, allocator = history.requests(), allocator_for(history.settings)
        highest = event = 0
        for index, request in enumerate(requests, 1):
            allocator.replay([request])
            if allocator.allocated > highest:
                highest, event = allocator.allocated, index
        allocator = allocator_for(history.settings)
        allocator.replay(requests[:event])
        blocks = [replace(history.blocks[number - 1], size=span.size) for number, span in allocator.in_use.items()]
        return cls(event, history.moment_at(event), history.phase_at(event) if event else "training", blocks)

    @classmethod
    def of_fullest(cls, cards: dict[int, History]) -> tuple[int, Peak]:
        peaks = {card: cls.of(history) for card, history in cards.items()}
        return max(peaks.items(), key=lambda each: each[1].size)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.blocks)

    def parts(self) -> dict[str, int]:
        return {role: sum(each.size for each in self.blocks if each.role == role) for role in get_args(Role)}

    def largest(self, field: str, count: int) -> list[tuple[Any, int]]:
        """By `line` or by `layer`."""
        totals: Counter[object] = Counter()
        for block in self.blocks:
            if key := getattr(block, field):
                totals[key] += block.size
        return totals.most_common(count)

    def largest_kinds_of_layer(self, count: int) -> list[tuple[Layer, int]]:
        """The same part of each of a model's repeated blocks counts as one: `blocks.*.mlp`."""
        layers = self.largest("layer", len(self.blocks))
        patterns = [(name and _INDEX.sub("*", name), kind) for (name, kind), _ in layers]
        members, totals = Counter(patterns), Counter[Layer]()
        for pattern, (layer, size) in zip(patterns, layers, strict=True):
            totals[pattern if members[pattern] >= _FEWEST_REPEATS else layer] += size
        return totals.most_common(count)
