"""What is read off each loop and test of the user's code while it is compiled."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..trace import Line
from .arms import ANY_DRAWS, Arm, Origins
from .formulas import Formula
from .reading import (
    KNOWN,
)

Place = tuple[str, int, int]
"""A path, a line, and a number that is unique in the file."""


@dataclass(frozen=True)
class LoopSource:
    line: Line
    names: frozenset[str]
    """Every variable and attribute that it mentions."""
    never_ends: bool = False
    awaits: bool = False

    @property
    def draws(self) -> bool:
        return not self.names.isdisjoint(ANY_DRAWS)


@dataclass(frozen=True)
class TestSource:
    ends_loop: bool = False
    plainly_guards_work: bool = True
    called: frozenset[str] = frozenset()
    trims: bool = False
    """Its branches add to a collection or take from it."""
    fills_in: bool = False
    """Its branches store under a key, as a cache does on a miss."""
    arms: tuple[Arm, Arm] = (Arm(), Arm())
    """What follows if it is false, and if it is true."""
    origins: Origins = field(default_factory=Origins)
    names_counter: bool = False
    measures_length: bool = False
    enters_loop: bool = False
    """It stands for whether a loop over a selection has any item."""
    is_scaled: bool = False
    """It compares a variable that decays, and whose logarithm so moves in a straight line."""
    is_streak: bool = False
    """It counts steps without improvement, as early stopping does."""
    is_of_patience: bool = False
    """The streak stands on the left, and its limit on the right."""
    restarts_streak: bool = False
    """Its branch sets that count back, and so is taken again and again on a plateau."""
    is_a_ramp: bool = False
    """Its branch multiplies a setting, whose effect may show only many steps later."""
    asks: str = ""
    """The function or property whose answer it tests."""
    answers: str = ""
    """The function that returns it."""
    is_clock: bool = False
    """It compares the time that has passed with a limit."""
    is_repeatable: bool = False
    """Its branch only calculates, and so can be run for the skipped steps too."""
    decides: bool = False
    """Only its truth is used."""
    is_of_a_position: bool = False
    """It compares the index of a loop around it with a constant."""
    is_of_powers: bool = False
    """It holds at each power of two, and so ever more seldom."""
    is_computed: bool = False
    """It names a variable that is worked out anew in each step."""

    @property
    def guards_work(self) -> bool:
        """Its branches do more than print, log or save."""
        return self.plainly_guards_work or KNOWN.do_more(self.called)

    @property
    def has_acting_arm(self) -> bool:
        return self.arms[False].acts or self.arms[True].acts


@dataclass
class Sources:
    """What was read off the user's files while they were compiled."""

    loops: dict[Place, LoopSource] = field(default_factory=dict)
    tests: dict[Place, TestSource] = field(default_factory=dict)
    formulas: dict[Place, Formula] = field(default_factory=dict)


SOURCES = Sources()
