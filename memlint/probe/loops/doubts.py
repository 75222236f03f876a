"""What a shortened pass leaves open, in the words of the report."""

from __future__ import annotations

from collections.abc import Iterator

from ..trace import Gap, place_text
from .passes import Pass

_START_LARGE = "Start the script at its largest setting."


def of_widening_branches(current: Pass) -> Iterator[Gap]:
    for place, trend in current.trends.items():
        if trend.needs_every_visit and trend.has_widened and trend.next_change(current.index) is not None:
            text = f"Steps take more after each time that the branch at {place_text(place[:2])} is taken"
            yield Gap(f"{text}, and not all were traced. {_START_LARGE}", "blocks")


def of_branches_in_later_passes(current: Pass, steps_in_all: int) -> Iterator[Gap]:
    """For a pass whose counters are not moved on, and so never get there."""
    for place, trend in current.trends.items():
        source, step = trend.condition.source, trend.next_change(current.index)
        is_later = step is not None and current.length is not None and current.length <= step < steps_in_all
        if is_later and source.guards_work and not source.ends_loop:
            text = f"The branch at {place_text(place[:2])} was not reached: it turns in a later epoch."
            yield Gap(f"{text} Set the script's options so that it turns sooner.", "blocks")


def of_missed_landings(current: Pass) -> Iterator[Gap]:
    for place, forecast in current.forecasts.items():
        if forecast.has_missed_a_landing:
            text = f"The value at {place_text(place[:2])} changes in steps that could not be reached."
            yield Gap(f"{text} {_START_LARGE}", "blocks")


def of_exact_lengths(current: Pass) -> Iterator[Gap]:
    for place, trend in current.trends.items() if current.has_skipped and current.is_outer else ():
        if trend.condition.may_be_stepped_past:
            text = f"The test at {place_text(place[:2])} waits for one length, and what it measures grows by uneven"
            yield Gap(f"{text} amounts, so it may be stepped past. Test with `>=`.", "blocks")


def of_unseen_steps(current: Pass, *, is_endless: bool) -> Iterator[Gap]:
    if (current.may_show_a_larger_step or (is_endless and current.is_varied)) and not current.is_widening:
        text = f"The steps of the loop at {place_text(current.loop.line)} differ in size, and the largest may not"
        yield Gap(f"{text} have been traced. Try it with the longest input.", "doubt")
