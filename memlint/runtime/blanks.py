"""Gets a true peak where a shape depends on values that a trace of shapes does not compute."""

from __future__ import annotations

from collections.abc import Callable

from memlint.probe.protocol import LARGEST_REAL_RUN
from memlint.probe.trace import Gap, NeededValues, place_text
from memlint.runtime.launch import Futile, Launch, record
from memlint.runtime.recording import Recording
from memlint.runtime.verdict import Assessment

Recorder = Callable[[Launch], tuple[Launch, Recording]]
_LEAST_SHARE, _MOST_SHARE = 0.99, 1.05
"""Between these, the peak with everything selected stands for the one with blanks."""


def record_with_data(
    launch: Launch, on_progress: Callable[[Recording], None] | None = None
) -> tuple[Launch, Recording]:
    """An estimate starts over as soon as a shape depends on the data alone, which is cheap to compute."""

    def watch(recording: Recording) -> None:
        if launch.request.estimate and lacks_data(launch, recording):
            raise Futile
        if on_progress is not None:
            on_progress(recording)

    recording = record(launch, watch)
    if launch.request.estimate and lacks_data(launch, recording) and recording.outcome != "interrupted":
        return record_with_data(launch.but(computes_data=True), on_progress)
    return launch, recording


def lacks_data(launch: Launch, recording: Recording) -> bool:
    needs = (need for trace in recording.traces.values() for need in trace.all(NeededValues))
    return not launch.request.computes_data and any(each.is_of_data for each in needs)


def unmet_needs(launch: Launch, recording: Recording) -> list[NeededValues]:
    return [
        each for each in recording.trace.all(NeededValues) if not (each.is_selection and launch.request.selects_all)
    ]


def can_have_values(launch: Launch, recording: Recording) -> bool:
    trace = recording.trace
    return not launch.request.needs_values and trace.device == "virtual" and 0 < trace.peak <= LARGEST_REAL_RUN


def with_values(launch: Launch) -> Launch:
    return launch.but(shapes_only=False, needs_values=True, selects_all=False)


def settle(launch: Launch, blank: Recording, again: Recorder, tell: Callable[[str], None]) -> tuple[Launch, Recording]:
    """For an estimate. Real values come last, since the whole model then runs on the CPU."""
    needs = unmet_needs(launch, blank)
    if not needs or blank.outcome in ("timeout", "interrupted"):
        return launch, blank
    subject, best = f"`{needs[0].operation}` at {place_text(needs[0].line)}", (launch, blank)
    if all(each.is_selection for each in needs):
        tell(f"What {subject} selects depends on values; tracing again with everything selected")
        full = again(launch.but(selects_all=True))
        if full[1].outcome == "interrupted" or (_is_whole(*full) and _is_about_the_same(full[1], blank)):
            return full
        if _is_whole(*full):
            text = f"What {subject} selects depends on values, and it is taken to be everything."
            full[1].own_gaps.append(Gap(f"{text} The real peak may be lower.", "caveat"))
            full[1].with_less_selected, best = blank, full
    if can_have_values(launch, blank):
        tell(f"It needs real values for {subject}; running it again with them, which is slower")
        if (real := again(with_values(launch)))[1].outcome != "timeout":
            return real
    return best


def _is_whole(launch: Launch, recording: Recording) -> bool:
    return not recording.has_failed and not unmet_needs(launch, recording)


def _is_about_the_same(full: Recording, blank: Recording) -> bool:
    if not (full.trace.peak and blank.trace.peak):
        return False
    return _LEAST_SHARE <= Assessment(full, None).peak.size / Assessment(blank, None).peak.size <= _MOST_SHARE
