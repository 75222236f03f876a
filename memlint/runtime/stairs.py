"""Finds memory that has risen again and again at no rate that a slope explains. `run` must not call that clean."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from memlint.probe.trace import Allocated, Freed, Gap, Stepped, place_text
from memlint.runtime.rates import HEAVY_LUMP
from memlint.runtime.slopes import Slope
from memlint.runtime.traces import Pass, Trace
from memlint.sizes import size_text

_FEWEST_STAIRS, _MANY_TENSORS, _HEAVY_PILE = 4, 1000, 2**26


def unexplained_stairs(trace: Trace, slopes: list[Slope]) -> Iterator[Gap]:
    explained = {each.loop for slope in slopes for each in (slope.during, *slope.during.outer_passes)}
    bounded = {site for each in trace.bounds() for site, _ in each.sites}
    for (during, site), rises in _rises(trace).items():
        is_open = during.repeats and during.skips and during.loop not in explained and site not in bounded
        if is_open and len(rises) >= _FEWEST_STAIRS and min(rises) >= HEAVY_LUMP:
            explained.add(during.loop)
            text = (
                f"What {place_text(trace.sites[site].line)} makes was kept {len(rises)} times, {size_text(sum(rises))} "
                f"in all, and how often the loop at {place_text(during.line)} does that is not known."
            )
            yield Gap(f"{text} Look for what still holds it.", "blocks")


def pile_without_a_loop(trace: Trace) -> Iterator[Gap]:
    """Short loops that call no model run unwatched."""
    if any(each.repeats for each in trace.passes.values()):
        return
    freed = {each.block for each in trace.events if isinstance(each, Freed)}
    sizes: defaultdict[int, list[int]] = defaultdict(list)
    for each in (each for each in trace.events if isinstance(each, Allocated) and each.block not in freed):
        sizes[each.site].append(each.size)
    for site, kept in sizes.items():
        if len(kept) >= _MANY_TENSORS and sum(kept) >= _HEAVY_PILE:
            text = (
                f"{len(kept):,} tensors that {place_text(trace.sites[site].line)} made, {size_text(sum(kept))} in all,"
            )
            yield Gap(f"{text} were still held at the end. Look for what holds them.", "blocks")


def _rises(trace: Trace) -> dict[tuple[Pass, int], list[int]]:
    """By outermost pass and site: the bytes of each later step that added tensors, or a negative number."""
    found: defaultdict[tuple[Pass, int], list[int]] = defaultdict(list)
    live: dict[int, Allocated] = {}
    counts: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for event in trace.events:
        if isinstance(event, Allocated):
            live[event.block] = event
            counts[event.site] += 1
            sizes[event.site] += event.size
        elif isinstance(event, Freed) and (block := live.pop(event.block, None)) is not None:
            counts[block.site] -= 1
            sizes[block.site] -= block.size
        elif isinstance(event, Stepped) and (during := trace.passes[event.number]).parent is None:
            for site in (site for site, count in counts.items() if count and event is not during.steps[0]):
                found[during, site].append(sizes[site] if counts[site] > 0 else -1)
            counts, sizes = Counter(), Counter()
    return found
