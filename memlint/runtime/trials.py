"""Records a script, and tries again more gently if the probe's own shortcuts may be what made it fail."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from memlint.probe.trace import (
    Advanced,
    Allocated,
    Forced,
    Gap,
    LibraryLoopMet,
    Line,
    LoopEnded,
    NeededValues,
    Skipped,
    Stepped,
    place_text,
)
from memlint.runtime import blanks
from memlint.runtime.launch import Launch
from memlint.runtime.recording import Recording
from memlint.runtime.traces import Trace
from memlint.sizes import GIB

_MOST_RETRIES = 5
_REFUSED_BY_OVERLAY = (f"[Errno {errno.EOVERFLOW}]", f"[Errno {errno.ELOOP}]", f"[Errno {errno.EROFS}]")
_OWN_TROUBLE = re.compile(
    r"\[Errno |^it exited|^(Module|Import)|^[\w.]*NotFound|^AttributeError: module|"
    r"unexpected keyword argument|positional argument"
)
"""A missing file or program, a refused write or a changed library, whatever was skipped."""


def record_patiently(
    launch: Launch, tell: Callable[[str], None], on_progress: Callable[[Recording], None] | None = None
) -> tuple[Launch, Recording]:
    """Also gives the launch that made the recording."""
    again = partial(_record_gently, tell=tell, on_progress=on_progress)
    launch, recording = again(launch)
    return blanks.settle(launch, recording, again, tell)


def _record_gently(
    launch: Launch, tell: Callable[[str], None], on_progress: Callable[[Recording], None] | None
) -> tuple[Launch, Recording]:
    (launch, recording), peaks_with_branch = blanks.record_with_data(launch, on_progress), dict[Line, int]()
    failure = None
    for _ in range(_MOST_RETRIES):
        if _failed_past_its_work(launch, recording) or (gentler := _gentler(launch, recording)) is None:
            break
        if gentler[0].request.unadvanced_loops != launch.request.unadvanced_loops:
            failure = recording.ending
        launch, reason = gentler
        tell(reason)
        trace = recording.trace
        peaks_with_branch |= {each.line: trace.peak for each in trace.all(Forced) if each.line != _just_forced(trace)}
        launch, recording = blanks.record_with_data(launch, on_progress)
    recording.branches_traced = {
        line for line, peak in peaks_with_branch.items() if peak <= 1.01 * recording.trace.peak
    }
    if _failed_past_its_work(launch, recording):
        ending = recording.ending
        text = f"After its loops were shortened, the script failed at {place_text(ending.line)} ({ending.cause})"
        recording.own_gaps.append(Gap(f"{text}. Nothing from there on uses the GPU.", "caveat"))
        recording.ending = replace(ending, outcome="stopped", cause="")
        recording.output = ""
    if failure is not None and not recording.has_failed and any(each.weight == "blocks" for each in recording.gaps):
        text = f"After a jump ahead, the script failed at {place_text(failure.line)} ({failure.cause})"
        recording.own_gaps.append(Gap(f"{text}. If the real run would fail there too, mend that first.", "blocks"))
    return launch, recording


def _failed_past_its_work(launch: Launch, recording: Recording) -> bool:
    trace = recording.trace
    has_no_work_left = recording.outcome == "failed" and not recording.ending.has_work_left
    is_shortened = bool(trace.all(Skipped)) and not blanks.unmet_needs(launch, recording)
    return has_no_work_left and is_shortened and _blames_values(recording)


def _blames_values(recording: Recording) -> bool:
    return not _OWN_TROUBLE.search(recording.ending.cause)


def _gentler(launch: Launch, recording: Recording) -> tuple[Launch, str] | None:
    trace, request, has_failed = recording.trace, launch.request, recording.outcome == "failed"
    if (
        has_failed
        and recording.guard == "mounts"
        and any(each in recording.ending.cause for each in _REFUSED_BY_OVERLAY)
    ):
        return replace(launch, may_mount=False), "The overlay mount refused a path; running again without it"
    if has_failed and (otherwise := _started_otherwise(launch, recording.ending.cause)) is not None:
        return otherwise
    if met := [each for one in recording.traces.values() for each in one.all(LibraryLoopMet)]:
        reason = f"A long loop lies in {met[0].library}; running again to shorten that too"
        return launch.but(rewritten_files=[*request.rewritten_files, list(met[0].paths)]), reason
    has_failed &= bool(recording.ending.line) and _blames_values(recording)
    if not has_failed:
        return None
    needed, cause = trace.all(NeededValues), recording.ending.cause
    if (line := _just_forced(trace)) is not None:
        reason = f"It failed when made to take the branch at {place_text(line)}; running again without that"
        return launch.but(unforced_branches=[*request.unforced_branches, list(line)]), reason
    if blanks.lacks_data(launch, recording):
        return launch.but(computes_data=True), "It failed on data that was not computed; running again with that"
    if needed and request.estimate:
        return None
    if (gentler := _with_a_loop_left_alone(launch, trace, cause)) is not None:
        return gentler
    if (request.shapes_only or needed or trace.peak > GIB // 2) and blanks.can_have_values(launch, recording):
        return blanks.with_values(launch), f"It failed ({cause}); trying again with real values, which is slower"
    return None


def _started_otherwise(launch: Launch, cause: str) -> tuple[Launch, str] | None:
    request = launch.request
    if "No module named 'flash_attn'" in cause and not request.supplied_packages:
        return launch.but(supplied_packages=["flash_attn"]), "It needs `flash_attn`; running again with a stand-in"
    if request.is_one_of_ranks and "device_map" in cause:
        return launch.but(is_one_of_ranks=False), "It spreads one model over the cards; running again as one process"
    return None


def _just_forced(trace: Trace) -> Line | None:
    """In the last step, or the one before."""
    latest = [each for each in trace.events if isinstance(each, Forced | Stepped)][-2:]
    return next((each.line for each in reversed(latest) if isinstance(each, Forced)), None)


def _with_a_loop_left_alone(launch: Launch, trace: Trace, cause: str) -> tuple[Launch, str] | None:
    request = launch.request
    advanced = [each.line for each in trace.all(Advanced) if each.line]
    suspects = [each for each in _under_way_at_the_end(trace) if each in advanced]
    changes: dict[str, object] = {}
    last = next((each for each in reversed(trace.all(Skipped)) if each.can_be_run), None)
    if not suspects and last is not None and (line := trace.passes[last.number].written_at) is not None:
        suspects, changes = [line], {"uncut_loops": [*request.uncut_loops, list(line)]}
    if not (suspects := suspects or advanced[-1:]):
        return None
    changes["unadvanced_loops"] = [*request.unadvanced_loops, *map(list, suspects)]
    shown = next((each.line for each in trace.passes.values() if each.written_at == suspects[0]), suspects[0])
    reason = f"It failed after the loop at {place_text(shown)} was shortened ({cause}); running more of that loop"
    return launch.but(**changes), reason


def _under_way_at_the_end(trace: Trace) -> list[Line]:
    """The loops that the exception left, innermost first."""
    found: list[Line] = []
    for event in reversed(trace.events):
        if isinstance(event, Stepped | Allocated):
            break
        if isinstance(event, LoopEnded) and event.is_early and (line := trace.passes[event.number].written_at):
            found.insert(0, line)
    return found
