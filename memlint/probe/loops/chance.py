"""A branch that no counter decides, such as `if loss.isnan():` or an `except`, and what the trial has learnt of it."""

from __future__ import annotations

import ast
import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath
from types import FrameType
from typing import Any

from .. import places
from ..trace import Gap, Line, place_text
from .arms import Arm
from .conditions import Condition, Trend
from .passes import Loop
from .reading import KNOWN, last_name, walk
from .remainder import is_work

TIMES_TO_MEASURE = 3
"""The first may set something up, and the next two show what each one keeps."""
_WORTH_A_WORD = 2**24
_MOST_ITEMS_SEEN = 1000
_LIGHT = (int, float, str, type(None), PurePath)


@dataclass(eq=False)
class Chance:
    condition: Condition
    is_handler: bool = False
    is_mask: bool = False
    """It compares a whole tensor with a threshold. It is false while that selects nothing."""
    outcomes: Counter[bool] = field(default_factory=Counter)
    """Those that it had by itself."""
    storing: set[bool] = field(default_factory=set)
    """The outcomes whose arm may keep a tensor."""
    suspects: set[bool] = field(default_factory=set)
    """Those after which a step has left more behind than others do, as when a clean-up is skipped."""
    latest: bool = False
    working: set[bool] = field(default_factory=set)
    """Those whose arm may use the device."""
    idle: set[bool] = field(default_factory=set)
    """Those whose arm has no way to bear on the device."""
    loops: list[Loop] = field(default_factory=list)
    """Around its latest evaluation, the outermost first."""
    behind: list[Chance] = field(default_factory=list)
    """It is evaluated only when these are forced."""
    within: list[Trend] = field(default_factory=list)
    """The periodic branches that lead to it."""
    way: bool | None = None
    """The outcome that is being looked into."""
    is_armed: bool = False
    times_forced: int = 0
    kept: int = 0
    """Bytes, each time."""
    most_times: int | None = None
    """That it can keep so much."""
    is_bounded: bool = False
    is_widening: bool = False
    """The peak was still rising each time that it was taken."""
    odds: float | None = None
    """Of `way`, in one evaluation."""
    times_a_step: dict[Loop, float] = field(default_factory=dict)
    """In the real loop."""
    watched_from: tuple[int, int] | None = None
    """The operations and the bytes allocated until then."""
    is_settled: bool = False

    @property
    def line(self) -> Line:
        return self.condition.place[:2]

    def arm(self, outcome: bool) -> Arm:
        return Arm(plainly_acts=outcome) if self.is_mask else self.condition.source.arms[outcome]

    def set_armed(self, is_armed: bool) -> None:
        """An armed one goes its `way` at the next evaluation."""
        self.is_armed = is_armed
        for trend in self.within:
            trend.is_awaited = is_armed

    def size_up(self, frame: FrameType, *, counts_host_memory: bool) -> None:
        """Reads the arms beside the variables as they are."""
        variables = places.variables_in_scope(frame)
        arms = {each: self.arm(each) for each in (False, True) if self.arm(each).acts and not self.arm(each).gives_up}
        self.storing = {
            outcome
            for outcome, arm in arms.items()
            if any(name not in variables or not _is_light(variables[name]) for name in arm.handed_on(KNOWN))
        }
        self.working = {
            outcome for outcome, arm in arms.items() if any(is_work(each, variables) for each in arm.statements)
        }
        if self.is_handler and _starts_a_loader_again(self.arm(True)):
            self.storing, self.working = set(), set()
        may_matter = self.working or (self.storing and counts_host_memory) or self.condition.source.origins.are_drawn
        is_apart = not may_matter and _only_works_on_arrays(frame)
        self.idle = {outcome for outcome in (False, True) if is_apart and not _returns_a_value(self.arm(outcome))}

    def unexplored_way(self) -> bool | None:
        """An outcome whose arm has never run, or that may keep something and runs too seldom to show as growth."""
        condition = self.condition
        if not condition.is_by_chance or condition.is_counter or self.is_settled:
            return None
        if condition.source.is_of_a_position and self.outcomes[True] and self.outcomes[False]:
            return None
        for way in (True, False):
            times, others = self.outcomes[way], self.outcomes[not way]
            is_unexplored = not times or (way in self.storing | self.suspects and times < 4 * others)
            arm, other = self.arm(way), self.arm(not way)
            leaves_something_out = other.acts and not (other.is_record or arm.leaves)  # such as a crop, or a clean-up
            if is_unexplored and (arm.acts or leaves_something_out) and not arm.gives_up and way not in self.idle:
                return way
        return None

    def gap(self) -> Gap | None:
        """What the trial leaves open, once it is over."""
        if not any(each.was_cut for each in self.loops):
            return None
        kind = "handler" if self.is_handler else "selection" if self.is_mask else "branch"
        subject = f"The {'body of the loop' if self.condition.source.enters_loop else kind} at {place_text(self.line)}"
        if self.is_widening:
            text = f"{subject} raises the peak each time that it is taken, and how often that is hangs on values."
            return Gap(f"{text} Start the script at its largest setting.", "blocks")
        if self.kept:
            return self._gap_of_keeping(subject) if self.odds is None else None
        way = None if self.times_forced else self.unexplored_way()
        if way is None or self.outcomes[way] >= (TIMES_TO_MEASURE if way in self.storing else 1):
            return None
        text = f"{subject} was {'seldom' if self.outcomes[way] else 'not'} reached"
        advice = "Try data or options that lead there"
        if way in self.storing and not self.arm(way).leaves:
            return Gap(f"{text}, and may keep tensors each time. {advice}, or keep only numbers and text.", "blocks")
        return Gap(f"{text}, and may use the GPU. {advice}.", "doubt", None, self.line) if way in self.working else None

    def _gap_of_keeping(self, subject: str) -> Gap | None:
        most = None if self.most_times is None else self.kept * self.most_times
        text = (
            f"{subject} keeps {_size_text(self.kept)} each time that it is taken, and how often that is hangs "
            "on the run's values. Keep only the latest few, or only numbers."
        )
        if most is None or (most >= _WORTH_A_WORD and not self.is_bounded):
            return Gap(text, "blocks", most)
        return Gap(text, "doubt", most) if most >= _WORTH_A_WORD else None


def _size_text(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB" if size >= 2**20 else f"{size / 2**10:,.0f} KiB"


def _is_light(value: Any) -> bool:
    """An empty list may yet be given tensors."""
    if type(value) in (list, tuple) and 0 < len(value) <= _MOST_ITEMS_SEEN:
        return all(issubclass(type(each), _LIGHT) and each is not None for each in value)
    return issubclass(type(value), _LIGHT)


def _starts_a_loader_again(arm: Arm) -> bool:
    """And then does what the `try` would have done."""
    assigned = (each.value for each in arm.statements if isinstance(each, ast.Assign))
    return any(isinstance(each, ast.Call) and last_name(each.func) in ("iter", "__iter__") for each in assigned)


def _returns_a_value(arm: Arm) -> bool:
    """Which may be a size."""
    returned = (each.value for each in walk(arm.statements) if isinstance(each, ast.Return) and each.value)
    return any(not (isinstance(each, ast.Constant) and each.value is None) for each in returned)


def _only_works_on_arrays(frame: FrameType) -> bool:
    """As a function does that reads a file or scores predictions."""
    kinds = set(map(type, places.variables_of(frame).values())) if frame.f_code.co_name != "<module>" else set()
    is_plain = all(issubclass(each, (*_LIGHT, list, tuple, io.IOBase)) or each.__module__ == "numpy" for each in kinds)
    return is_plain and any(each.__name__ == "ndarray" for each in kinds) and "torch" not in frame.f_code.co_names
