"""Finds what a loop gathers and lets go of before it runs again, as the chunks of one image."""

from __future__ import annotations

from collections import Counter, defaultdict

from memlint.probe.trace import Allocated, Freed, LoopBegan, LoopEnded
from memlint.runtime.projection import Growth
from memlint.runtime.traces import Trace


def cleared_between_passes(trace: Trace, growths: list[Growth]) -> set[tuple[int, int]]:
    """Loops and sites. No pass of such a loop began with more of the site's tensors than one that had gathered some."""
    sites: defaultdict[int, set[int]] = defaultdict(set)
    for each in growths:
        sites[each.during.loop].add(each.site.number)
    live: dict[int, int] = {}
    counts: Counter[int] = Counter()
    at_start: dict[tuple[int, int], int] = {}
    gathered: dict[tuple[int, int], int] = {}
    verdicts: dict[tuple[int, int], bool] = {}
    for event in trace.events:
        if isinstance(event, Allocated):
            live[event.block] = event.site
            counts[event.site] += 1
        elif isinstance(event, Freed) and event.block in live:
            counts[live.pop(event.block)] -= 1
        elif isinstance(event, LoopBegan):
            for key in ((event.loop, site) for site in sites[event.loop]):
                if gathered.pop(key, 0) > 1:
                    verdicts[key] = verdicts.get(key, True) and counts[key[1]] <= at_start[key] + 1
                at_start[key] = counts[key[1]]
        elif isinstance(event, LoopEnded):
            loop = trace.passes[event.number].loop
            gathered |= {(loop, site): counts[site] - at_start[loop, site] for site in sites[loop]}
    return {key for key, is_cleared in verdicts.items() if is_cleared}
