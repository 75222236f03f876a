"""The words and the terminal report of `memlint run`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from memlint.findings import Finding
from memlint.probe.trace import Ranked, RanOut, Skipped, place_text
from memlint.report.estimate_text import place
from memlint.report.terminal import bold, counted, printable
from memlint.runtime.check import Checked
from memlint.runtime.recording import Recording
from memlint.runtime.traces import Pass
from memlint.sizes import size_text

_DEVICES = {"virtual": "a virtual GPU", "cuda": "the GPU", "mps": "the Apple GPU", "cpu": "the CPU"}
_BARS = "▁▂▃▄▅▆▇█"
_WIDEST_CHART = 32
_MOST_CHARTS = 8
_VERDICTS = {
    "refuted": "refuted: the line ran, and did not do this",
    "not-reached": "not reached with these options, or too seldom to tell",
    "not-measurable": "a run cannot tell",
}


def remarks(checked: Checked) -> dict[Finding, str]:
    return {finding: _remark(checked, finding) for finding in checked.measurements}


def _remark(checked: Checked, finding: Finding) -> str:
    measured = checked.measurements[finding]
    if measured.verdict != "confirmed":
        return _VERDICTS[measured.verdict]
    if measured.wasted_bytes is not None:
        return (
            f"confirmed: {size_text(measured.wasted_bytes)} "
            f"{'is moved there' if finding.code == 'MEM301' else 'is kept for a graph that is never used'}"
        )
    memory = "memory" if checked.totals.device == "cpu" else "GPU memory"
    amounts = [
        f"+{size_text(size)} of {kind}"
        for size, kind in ((measured.device_bytes_per_step, memory), (measured.host_bytes_per_step, "host memory"))
        if size
    ]
    amounts += [f"+{counted(measured.graph_nodes_per_step, 'graph node')}"] if measured.graph_nodes_per_step else []
    holder = f", in `{measured.holder}`" if measured.holder else ""
    cause = checked.causes[finding]
    steps = cause.steps_until_full
    outlook = f"; {size_text(checked.totals.capacity or 0)} is full after {counted(steps, 'step')}" if steps else ""
    step = "round" if cause.slope.during.is_outer else "step"
    return f"confirmed: {' and '.join(amounts)} a {step}{holder}{cause.bound * cause.is_bounded}{outlook}"


def pass_title(current: Pass) -> str:
    kind = "rounds" if current.is_outer else "training" if current.trains or current.is_unrolled else "evaluation"
    return printable(f"{kind} at {place_text(current.line)}")


def charted(recording: Recording) -> list[Pass]:
    """The first pass of each loop, and the last as well where it ends higher."""
    passes = [each for each in recording.trace.passes.values() if each.repeats and len(each.levels) > 1]
    first = {each.loop: each for each in reversed(passes)}
    last = {each.loop: each for each in passes if each.levels[-1] > 1.05 * first[each.loop].levels[-1]}
    return [each for each in passes if each in (first[each.loop], last.get(each.loop))][:_MOST_CHARTS]


def peak_tables(checked: Checked) -> dict[str, list[tuple[str, int]]]:
    """Shown where no leak explains the memory."""
    totals = checked.totals
    if _has_leak(checked) and not totals.out_of_memory:
        return {}
    return {
        "Lines that hold most at the peak": [(place(each), int(str(each["bytes"]))) for each in totals.lines],
        "Variables that hold most": [(str(each["name"]), int(str(each["bytes"]))) for each in totals.holders],
    }


def peak(checked: Checked) -> str:
    tables = {title: rows for title, rows in peak_tables(checked).items() if rows}
    widest = max((len(name) for rows in tables.values() for name, _ in rows), default=0)
    return "".join(
        bold(title) + "".join(f"\n  {printable(name):<{widest}} {size_text(size):>10}" for name, size in rows) + "\n\n"
        for title, rows in tables.items()
    )


def _has_leak(checked: Checked) -> bool:
    return bool(checked.hidden_leaks) or any(each.severity != "note" for each in checked.causes)


def chart(recording: Recording) -> str:
    passes = charted(recording)
    series = [each.levels for each in passes]
    if not any(map(any, series)):
        return ""
    lines, widest = [bold("Memory between steps")], max(len(pass_title(each)) for each in passes)
    low, high = min(map(min, series)), max(map(max, series))
    span = max(high - low, high // 20, 1)  # so that a few bytes do not look like a climb
    for current, values in zip(passes, series, strict=True):
        bars = "".join(
            _BARS[(len(_BARS) - 1) * (each - low) // span] for each in values[:: -(-len(values) // _WIDEST_CHART)]
        )
        first, last = size_text(values[0]), size_text(values[-1])
        lines.append(
            f"  {pass_title(current):<{widest}}  {bars}  {f'flat at {last}' if first == last else f'{first} to {last}'}"
        )
    return "\n".join(lines) + "\n\n"


def conclusions(checked: Checked) -> Iterator[str]:
    totals, recording = checked.totals, checked.recording
    passes = [each for each in recording.trace.passes.values() if each.repeats]
    steps = sum(len(each.steps) for each in passes if not each.is_outer)
    rank = "" if totals.rank is None else f"Rank {totals.rank}: "
    of_card = f" of {size_text(totals.capacity)}" if totals.capacity else ""
    if totals.device is None:
        yield f"{rank}Nothing was measured. {failure(recording)}"
        return
    processes = sum(bool(each.passes) for each in recording.traces.values())
    yield (
        f"{rank}Measured {counted(steps, 'step')} on {_DEVICES.get(totals.device, totals.device)}"
        f"{f', in each of {processes} processes' * (processes > 1)}. "
        f"Peak: {size_text(totals.peak_allocated or 0)}{of_card}."
    )
    ranks = sorted((ranked.rank, each.peak) for each in recording.traces.values() for ranked in each.all(Ranked)[-1:])
    if len(ranks) > 1:
        yield f"Peak of tensors by rank: {'; '.join(f'{number}: {size_text(size)}' for number, size in ranks)}."
    is_whole = not (recording.has_failed or totals.out_of_memory or totals.unseen)
    if totals.device in ("virtual", "cuda") and not totals.peak_allocated and is_whole:
        yield "Nothing reached the GPU, so all growth is counted as host memory. Does the script call `.to(device)`?"
    elif not steps and is_whole:
        yield "No loop was seen, so no growth could be measured."
    if totals.out_of_memory:
        yield _out_of_memory(checked)
    elif totals.steps_until_oom:
        yield f"At this rate the card is full after {counted(totals.steps_until_oom, 'step')}."
    yield from _guarded(recording)
    yield from (printable(each.text) for each in recording.gaps if each.weight != "blocks")
    if checked.hidden_leaks:
        yield (
            "The configuration, a baseline or an ignore comment hides "
            f"{counted(len(checked.hidden_leaks), 'measured leak')}, at "
            f"{printable(', '.join(map(place_text, checked.hidden_leaks)))}."
        )
    if checked.measurements:
        confirmed = sum(each.verdict == "confirmed" for each in checked.measurements.values())
        yield f"{confirmed} of {counted(len(checked.measurements), 'finding')} confirmed."
    elif steps and is_whole and not checked.hidden_leaks:
        if max(len(each.steps) for each in passes) < 4 and not recording.trace.all(Skipped):
            yield "No findings, but no loop ran for the 4 steps that it takes to see a leak."
        else:
            yield (
                "No findings, and no leak."
                if recording.trace.trains
                else "No findings. Nothing was trained, and evaluation keeps nothing."
            )
    yield from (f"The report is incomplete. {printable(each)}" for each in totals.unseen)
    if recording.has_failed:
        yield f"The report is incomplete. {failure(recording)}"


def _out_of_memory(checked: Checked) -> str:
    lines = [each.line for trace in checked.recording.traces.values() for each in trace.all(RanOut) if each.line]
    where = printable(f" at {place_text(lines[0])}") if lines else ""
    held = [printable(f"`{each['name']}` {size_text(int(str(each['bytes'])))}") for each in checked.totals.holders]
    caught = ", and caught the error" * (checked.recording.outcome != "out-of-memory")
    return f"The script ran out of memory{where}{caught}." + f" The largest holders were {', '.join(held)}." * bool(
        held
    )


def _guarded(recording: Recording) -> Iterator[str]:
    if recording.changes:
        yield f"The write guard kept {counted(recording.changes, 'change')} off the disk."
    if hosts := sorted(set(recording.withheld)):
        uploads = counted(len(recording.withheld), "upload")
        yield f"The write guard kept back {uploads}, to {printable(', '.join(hosts))}."
    if recording.guard == "python":
        yield "This system allows no overlay mount, so programs other than Python got past the write guard."


def failure(recording: Recording) -> str:
    cause = printable(recording.ending.cause)
    if recording.outcome == "no-torch":
        return (
            f"{recording.python} has no torch. Install it with `{shlex.quote(recording.python)} -m pip install "
            "torch`, or name your training environment with `--python`."
        )
    if recording.outcome == "unusable":
        return cause
    is_denied = recording.guard == "python and landlock" and re.search("denied|CalledProcessError|read.?only", cause)
    hints = [
        "This system allows no overlay mount, so the write guard denies the writes that it cannot redirect."
        * bool(is_denied),
        "The write guard gave an empty answer to an upload, which may be the cause." * bool(recording.withheld),
        "If that is data, put some there: a few samples are enough, if they include the longest."
        * cause.startswith(("FileNotFoundError", "NotADirectoryError")),
        "If the job uses several cards, say how many with `--gpus`, or name its launcher too."
        * bool(re.search("_RANK|'RANK'|variable RANK|WORLD_SIZE|requested gpu|invalid device ordinal", cause)),
    ]
    return " ".join(
        [f"The script did not finish: {cause}{'.' * (any(hints) and cause[-1] != '.')}", *filter(None, hints)]
    )
