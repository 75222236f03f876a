"""How much measured growth matters, and what to say about it."""

from __future__ import annotations

from dataclasses import dataclass

from memlint.probe.trace import Keeper, place_text
from memlint.rulekit import Severity
from memlint.runtime.rates import HEAVY_LUMP, LEAST_GROWTH, is_a_heavy_history
from memlint.runtime.slopes import Slope
from memlint.sizes import MIB, size_text

_BYTES_OF_A_NODE = 750
_FEW_STEPS, _LONGEST_SEQUENCE = 17, 2**15
_LEAST_HOST_BYTES, _HEAVY_GRAPH, _HEAVY_STEP = 4096, 2**16, MIB
"""For each step."""
_WORTH_A_NOTE, _HEAVY_EVALUATION, _HEAVY_ON_HOST, _HEAVY_IN_GRAPHS = MIB, 16 * MIB, 32 * MIB, 256 * MIB
_HEAVY_IN_PREDICTIONS, _HEAVY_IN_LUMPS, _HEAVY_CACHE = 512 * MIB, 64 * MIB, 1024 * MIB
"""In all."""
_CURES: dict[Keeper, str] = {
    "tee": "`tee` keeps each item until all its copies have read it; make a second iterator instead",
    "cycle": "`cycle` keeps every item to give it again; start the source anew in a `while True:` loop instead",
    "cache": "give the cache a `maxsize`",
    "optimizer": "it keeps the state of weights that were replaced; delete that from its `state`, or build a new one",
    "atexit": "call `atexit.unregister` once the object is done with",
}


@dataclass(frozen=True)
class Weighed:
    slope: Slope
    steps_until_full: int | None

    @property
    def most_bytes(self) -> int | None:
        """What it holds at its largest."""
        slope, steps = self.slope, self.slope.steps
        if slope.most_items is not None:
            steps = -(-slope.most_items // slope.items_a_step)
        return None if steps is None else round(steps * self._bytes_a_step)

    @property
    def is_bounded(self) -> bool:
        return self.slope.is_emptied or self.slope.most_items is not None

    @property
    def severity(self) -> Severity | None:
        """None where it is not worth a word. Only a warning or an error fails a run."""
        slope, (device, host, nodes) = self.slope, self.slope.per_step
        total = float("inf") if self.most_bytes is None else self.most_bytes
        draws_batches = any(each.drew_batch for each in slope.during.steps)
        if self.steps_until_full is not None:
            return Severity.ERROR
        if slope.is_differentiated and (slope.is_emptied or not slope.during.trains):
            return Severity.NOTE if draws_batches else None  # otherwise time is unrolled, as it must be
        if slope.is_emptied and not draws_batches and (slope.steps or _FEW_STEPS) < _FEW_STEPS:
            return None  # the parts of one step
        is_rollout = not (
            draws_batches or slope.during.trains or slope.survives_epoch or slope.during.is_outer or nodes
        )
        is_one_sequence = slope.during.steps[-1].index < _LONGEST_SEQUENCE
        if is_rollout and (slope.is_emptied or (is_one_sequence and not slope.is_collection and slope.holder)):
            return None  # its state, such as a cache of keys and values
        keeps_graphs = bool(nodes) and (
            device >= LEAST_GROWTH
            or host >= _LEAST_HOST_BYTES
            or nodes * _BYTES_OF_A_NODE >= _HEAVY_GRAPH
            or (self.most_bytes or 0) >= _HEAVY_IN_GRAPHS
        )
        if slope.most_items is not None:
            is_heavy = keeps_graphs and total >= _HEAVY_ON_HOST
            is_heavy |= slope.keeper == "cache" and total >= _HEAVY_CACHE  # only its keys bound it
        elif keeps_graphs or device >= _HEAVY_STEP:
            is_heavy = True
        elif device < LEAST_GROWTH and is_a_heavy_history(device, slope.steps, slope.tensor_size):
            is_heavy = not slope.is_emptied
        elif device >= LEAST_GROWTH or (device and slope.tensor_size >= HEAVY_LUMP and total >= _HEAVY_IN_LUMPS):
            is_heavy = not slope.is_emptied and (
                slope.during.trains or slope.survives_epoch or total >= _HEAVY_EVALUATION
            )
        else:  # predictions are meant to be collected on the host
            limit = _HEAVY_ON_HOST if slope.during.trains else _HEAVY_IN_PREDICTIONS
            is_known = slope.during.trains or self.most_bytes is not None or host >= _HEAVY_GRAPH
            is_lasting = slope.survives_epoch or (total >= limit and is_known)
            is_heavy = host >= _LEAST_HOST_BYTES and is_lasting and (not slope.is_emptied or host >= _HEAVY_STEP)
        if is_heavy:
            return Severity.ERROR if slope.survives_epoch else Severity.WARNING
        if slope.most_items is not None:
            return Severity.NOTE if total >= _WORTH_A_NOTE else None
        return Severity.NOTE if nodes or device >= LEAST_GROWTH else None

    @property
    def bound(self) -> str:
        """As the end of a sentence."""
        slope, most = self.slope, size_text(self.most_bytes or 0)
        if slope.most_items is not None:
            return f", up to {slope.most_items:,} items ({most})"
        if slope.is_emptied and slope.steps is not None:
            unit = "graphs" if slope.is_differentiated else "steps"
            return f", up to {slope.steps:,} {unit} ({most}), and is then emptied"
        return ", also from one epoch to the next" * slope.survives_epoch

    @property
    def message(self) -> str:
        slope, (device, host, _) = self.slope, self.slope.per_step
        amount = (
            f"{size_text(device)} on the device"
            if device
            else f"{size_text(host)} on the host"
            if host
            else "its graph"
        )
        holder = f"`{slope.holder}`" if slope.holder else "something in this loop, out of reach of its variables,"
        if slope.holder is None and slope.stacks:
            holder, amount = "something", f"what this line makes, {amount},"
        step = f"round of the loop at {place_text(slope.during.line)}" if slope.during.is_outer else "step"
        return f"{holder} keeps {amount} for every {step}{self.bound}"

    @property
    def advice(self) -> str:
        slope = self.slope
        if slope.is_differentiated:
            return (
                "call `backward()` on each step's own loss, so that one graph is alive at a time; the gradients add up"
            )
        if slope.share_left:
            return f"about {slope.share_left:.1%} of its entries are never removed; remove them on every way out"
        if slope.keeper is not None:
            return _CURES[slope.keeper]
        if slope.per_step.graph_nodes:
            return "keep it without its graph: `.item()` or `.detach()`"
        if self.is_bounded and self.severity is Severity.NOTE:
            return "it is bounded, so this matters only if that much is not to spare"
        if slope.during.is_outer:
            return "let go of what earlier rounds made, or move it to the CPU"
        return "keep a summary or only the latest few, or write them to disk"

    @property
    def _bytes_a_step(self) -> float:
        device, host, nodes = self.slope.per_step
        return device + host + nodes * _BYTES_OF_A_NODE


def weigh(slope: Slope, spare: int | None) -> Weighed:
    """`spare` is what the card has left at the end of the steps that were run."""
    rate, unweighed = slope.per_step.device_bytes, Weighed(slope, None)
    if spare is None or rate <= 0:
        return unweighed
    steps = max(1, len(slope.during.steps) + int(spare / rate))
    lasts = [slope.steps, None if slope.most_items is None else slope.most_items // slope.items_a_step]
    if (limit := min((each for each in lasts if each is not None), default=None)) is None:
        return Weighed(slope, steps) if rate >= LEAST_GROWTH and not slope.is_emptied else unweighed
    return Weighed(slope, steps) if steps <= limit else unweighed
