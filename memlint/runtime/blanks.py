"""Gets a true peak where a shape depends on values that a trace of shapes does not compute."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from memlint.probe.protocol import LARGEST_REAL_RUN
from memlint.probe.trace import Gap, NeededValues, place_text
from memlint.runtime.launch import Futile, Launch, record
from memlint.runtime.recording import Recording
from memlint.runtime.verdict import Assessment

Recorder = Callable[[Launch], tuple[Launch, Recording]]
_LEAST_SHARE, _MOST_SHARE = 0.99, 1.05
"""Between these, the peak with everything selected stands for the one with blanks."""
_TOO_LARGE = "the job is too large to run with them. Try it with a small batch."
_TOO_SLOW = "finding out how much that matters took too long. Raise `--timeout`."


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
    are_selections_met = launch.request.selects_all or launch.are_selections_harmless
    return [each for each in recording.trace.all(NeededValues) if not (each.is_selection and are_selections_met)]


def can_have_values(launch: Launch, recording: Recording) -> bool:
    trace = recording.trace
    return not launch.request.needs_values and trace.device == "virtual" and 0 < trace.peak <= LARGEST_REAL_RUN


def with_values(launch: Launch) -> Launch:
    return launch.but(shapes_only=False, needs_values=True, selects_all=False)


def settle(launch: Launch, blank: Recording, again: Recorder, tell: Callable[[str], None]) -> tuple[Launch, Recording]:
    """Real values come last, since the whole model then runs on the CPU. `run` makes do with the blanks."""
    needs = unmet_needs(launch, blank)
    if not needs or blank.outcome in ("timeout", "interrupted"):
        return launch, blank
    subject, advice = f"`{needs[0].operation}` at {place_text(needs[0].line)}", _TOO_LARGE
    upper: tuple[Launch, Recording] | None = None
    if launch.request.estimate and all(each.is_selection for each in needs):
        tell(f"What {subject} selects depends on values; tracing again with everything selected")
        full_launch, full = again(launch.but(selects_all=True))
        share = _share(full, blank) if _is_whole(full_launch, full) else 0
        if share == 1 and not blank.has_failed:  # further traces need not spend their time on it
            return replace(launch, are_selections_harmless=True), full
        if full.outcome == "interrupted" or _LEAST_SHARE <= share <= _MOST_SHARE:
            return full_launch, full
        upper = (full_launch, full) if share > 1 else None  # or what the mask leaves out takes more
        advice = _TOO_SLOW if full.outcome == "timeout" else advice
    if launch.request.estimate and can_have_values(launch, blank) and advice == _TOO_LARGE:
        tell(f"It needs real values for {subject}; running it again with them, which is slower")
        if (real := again(with_values(launch)))[1].outcome != "timeout" and not unmet_needs(*real):
            return real
        advice = _TOO_SLOW if real[1].outcome == "timeout" else advice
    if upper is not None:
        text = f"What {subject} selects depends on values, and it is taken to be everything."
        upper[1].own_gaps.append(Gap(f"{text} The real peak may be lower.", "caveat"))
        upper[1].with_less_selected = blank
        return upper
    text = f"The result of {subject} depends on values, and {advice}"
    blank.own_gaps.append(Gap(text, "blocks" if launch.request.estimate else "caveat"))
    return launch, blank


def _is_whole(launch: Launch, recording: Recording) -> bool:
    return not recording.has_failed and not unmet_needs(launch, recording)


def _share(full: Recording, blank: Recording) -> float:
    if not (full.trace.peak and blank.trace.peak):
        return 0
    return round(Assessment(full, None).peak.size / Assessment(blank, None).peak.size, 3)
