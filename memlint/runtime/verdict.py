"""Whether a recorded job fits a card."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from memlint.probe.trace import Forced, Gap, LeftBehind, Spread, place_text
from memlint.runtime.allocator import Replay, Settings
from memlint.runtime.cards import CONTEXT_HIGH, CONTEXT_LOW, Card
from memlint.runtime.history import History
from memlint.runtime.peak import Peak
from memlint.runtime.projection import Growth, Projection, project
from memlint.runtime.rates import LEAST_GROWTH
from memlint.runtime.recording import Recording
from memlint.sizes import size_text

Fits = Literal["yes", "borderline", "no", "unknown"]
_DOUBT = 3
"""A larger input that may have been missed is allowed this many times the activations, on top."""
_OF_A_FULL_SELECTION = (
    "It does not fit if its masks select everything, and the job is too large to find out what they select. Try it "
    "with a small batch."
)


@dataclass(frozen=True)
class Outlook:
    """For growth that matters."""

    growth: Growth
    steps_until_full: int | None
    """None unless the job gets so far."""


class Assessment:
    """Of a recording in which something reached the GPU."""

    def __init__(self, recording: Recording, card: Card | None, *, is_expandable: bool = False) -> None:
        self.recording, self.card, self._is_expandable = recording, card, is_expandable
        self._projection = self._project(with_uncertain=True)
        self.cards_used = len(self._projection.cards)
        self.fullest, self.peak = Peak.of_fullest(self._projection.cards)
        self.history = self._projection.cards[self.fullest]
        self.replay = _replay(self.history)
        self.spread = next(iter(recording.trace.all(Spread)), None)
        self.for_cudnn = _allowance(self.history, recording)
        self._below, above = (self.spread.below, self.spread.above) if self.spread else (0, 0)
        self.allowance = self.for_cudnn + above
        least = self.replay.least_capacity()
        self.needed = {"low": least - self._below + CONTEXT_LOW, "high": least + CONTEXT_HIGH + self.allowance}
        self.outlook = self._outlook()
        self.unseen = [each.text for each in recording.gaps if each.weight == "blocks" and not each.size]
        """Why the answer may be unknown."""
        self.may_need_less = recording.with_less_selected is not None
        """The peak hangs on a guess, so it is no lower limit."""
        self.fits = self._verdict()

    @property
    def settings(self) -> Settings:
        return self.history.settings

    def room(self, outside: int) -> int:
        """What the allocator may take."""
        assert self.card is not None
        return min(self.card.usable - outside, int(self.card.usable * self.settings.fraction))

    def _project(self, *, with_uncertain: bool) -> Projection:
        projection = project(self.recording.trace, with_uncertain=with_uncertain)
        for history in projection.cards.values() if self._is_expandable else ():
            history.settings = Settings(is_expandable=True, fraction=history.settings.fraction)
        return projection

    def _verdict(self) -> Fits | None:
        if self.card is None:
            return "unknown" if self.unseen else None
        endless = [each for each in self._projection.growths if each.is_endless and each.per_step >= LEAST_GROWTH]
        if any(each.is_certain for each in endless):
            return "no"
        if not self.replay.fits(self.room(CONTEXT_LOW) + self._below):
            uncertain = [each for each in self._projection.growths if not each.is_certain]
            guesses = [each for each in self.recording.trace.all(Forced) if each.is_a_guess]
            certain = self._project(with_uncertain=False).cards[self.fullest] if uncertain or guesses else None
            if self._may_select_less():
                self.unseen.append(_OF_A_FULL_SELECTION)
            elif certain is None or not _replay(certain).fits(self.room(CONTEXT_LOW)):
                return "no"
            self.may_need_less = True
            endless += sorted(uncertain, key=lambda each: each.carried)[-1:]
            self.unseen += [_of_a_guess(each) for each in guesses[-1:]]
        self.unseen += [_of_unknown_end(each) for each in endless[:1]]
        parts = self.peak.parts()
        for gap in (*self.recording.gaps, *_of_entries_left_behind(self.recording)):
            margin = gap.size or _DOUBT * (parts["activations"] + parts["inputs"])
            if _is_a_doubt(gap) and not self.replay.fits(self.room(CONTEXT_HIGH) - margin):
                self.unseen.append(gap.text)
        if self.unseen:
            return "unknown"
        return "yes" if self.replay.fits(self.room(CONTEXT_HIGH) - self.allowance) else "borderline"

    def _may_select_less(self) -> bool:
        less = self.recording.with_less_selected
        return less is not None and (not less.trace.peak or Assessment(less, self.card).fits != "no")

    def _outlook(self) -> Outlook | None:
        room = None if self.card is None else self.room(CONTEXT_LOW)
        return outlook_of(self._projection.growths, room, is_full=room is not None and not self.replay.fits(room))

    def caveats(self) -> list[Gap]:
        return [each for each in self.recording.gaps if each.text not in self.unseen]


def outlook_of(growths: list[Growth], room: int | None, *, is_full: bool) -> Outlook | None:
    """Of the growth that fills the card, or else of the largest. `is_full` is what the completed trace says."""
    matters = [each for each in growths if each.per_step >= LEAST_GROWTH or each.carried >= 2**25]
    if not matters:
        return None
    worst = max(matters, key=lambda each: (each.is_endless, each.carried, each.per_step))
    # What piles up from epoch to epoch may do so a step at a time, which is the better way to count it.
    first = next(each for each in growths if each.site == worst.site)
    if room is None or not (is_full or worst.is_endless) or first.top - first.per_step * first.step >= room:
        return Outlook(first, None)  # in the last case the job is too large without any growth
    return Outlook(first, max(1, first.step + 1 + (room - first.top) // max(1, first.per_step)))


def _is_a_doubt(gap: Gap) -> bool:
    """What may be a leak does not block an estimate, if the most that it can add would fit."""
    return gap.weight == "doubt" or (gap.weight == "blocks" and bool(gap.size))


def _of_entries_left_behind(recording: Recording) -> Iterator[Gap]:
    for each in recording.trace.all(LeftBehind):
        steps = recording.trace.passes[each.number].length or sys.maxsize
        text = f"About {each.share:.1%} of the entries of `{each.holder.partition(':')[2]}` are never removed"
        text += f", which is {size_text(each.per_step)} a step. Remove them on every way out."
        yield Gap(text, "doubt", each.per_step * steps)


def _of_a_guess(forced: Forced) -> str:
    return (
        f"It does not fit if the branch at {place_text(forced.line)} is taken, and whether the real run takes it is "
        "not known. Make that branch need less, or turn it off."
    )


def _of_unknown_end(growth: Growth) -> str:
    return (
        f"Memory grows by {size_text(growth.per_step)} a step in the loop at {place_text(growth.during.line)}, and it "
        "is not known where that ends. Give the loop a fixed length, or find the cause with `memlint run`."
    )


def _replay(history: History) -> Replay:
    return Replay(history.requests(), history.settings)


def _allowance(history: History, recording: Recording) -> int:
    """For cuDNN's scratch memory, which differs with the card, the release and the algorithm that it picks."""
    sites = recording.trace.sites.values()
    lines = {
        (each.line, each.layer) for each in sites if each.operation.startswith(("convolution", "lstm", "gru", "rnn"))
    }
    return max(
        (each.size for each in history.blocks if (each.line, each.layer) in lines and each.role == "activations"),
        default=0,
    )
