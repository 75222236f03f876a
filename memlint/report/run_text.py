"""The words and the terminal report of `memlint run`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from memlint.engine.session import relative
from memlint.findings import Finding
from memlint.report.terminal import bold, counted, printable
from memlint.runtime.check import Checked
from memlint.runtime.recording import Pass, Recording
from memlint.runtime.slopes import FEWEST_SAMPLES
from memlint.sizes import size_text

_DEVICES = {"virtual": "a virtual GPU", "cuda": "the GPU", "mps": "the Apple GPU", "cpu": "the CPU"}
_BARS = "▁▂▃▄▅▆▇█"
_WIDEST_CHART = 32
_MOST_CHARTS = 8
_VERDICTS = {
    "refuted": "refuted: the line ran, and did not do this",
    "not-reached": "not reached often enough to tell; more `--steps` may reach it",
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
    steps = checked.steps_until_full.get(finding)
    outlook = f"; {size_text(checked.totals.capacity or 0)} is full after {counted(steps, 'step')}" if steps else ""
    return f"confirmed: {' and '.join(amounts)} a step{holder}{outlook}"


def pass_title(current: Pass) -> str:
    place = f"{relative(current.line[0])}:{current.line[1]}" if current.line else "a library"
    return printable(f"{'training' if current.trains else 'evaluation'} at {place}")


def charted(recording: Recording) -> list[Pass]:
    """The first sample of a pass is taken before any step has run."""
    return [each for each in recording.passes.values() if len(each.samples) > 2][:_MOST_CHARTS]


def chart(recording: Recording) -> str:
    passes = charted(recording)
    series = [[each.allocated for each in current.samples[1:]] for current in passes]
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
    steps = sum(max(0, len(each.samples) - 1) for each in recording.passes.values())
    rank = "" if totals.rank is None else f"Rank {totals.rank}: "
    of_card = f" of {size_text(totals.capacity)}" if totals.capacity else ""
    if totals.device is None:
        yield f"{rank}Nothing was measured. {failure(recording)}"
        return
    yield (
        f"{rank}Measured {counted(steps, 'step')} on {_DEVICES.get(totals.device, totals.device)}. Peak: "
        f"{size_text(totals.peak_allocated or 0)}{of_card}."
    )
    if totals.device in ("virtual", "cuda") and not totals.peak_allocated and not recording.has_failed:
        yield "Nothing reached the GPU, so all growth is counted as host memory. Does the script call `.to(device)`?"
    elif not steps and not recording.has_failed and not totals.out_of_memory:
        yield "No loop was seen, so no growth could be measured."
    if totals.out_of_memory:
        held = [
            f"`{name.partition(':')[2]}` {size_text(size)}"
            for name, size in recording.facts.get("largest_holders", {}).items()
        ]
        yield "The script ran out of memory." + (f" The largest holders were {', '.join(held)}." if held else "")
    elif totals.steps_until_oom:
        yield f"At this rate the card is full after {counted(totals.steps_until_oom, 'step')}."
    if changed := recording.facts.get("guarded"):
        yield f"The write guard kept {counted(len(changed), 'change')} off the disk."
    confirmed = sum(each.verdict == "confirmed" for each in checked.measurements.values())
    if checked.hidden_leaks:
        places = ", ".join(printable(f"{relative(path)}:{line}") for path, line in checked.hidden_leaks)
        yield (
            "The configuration, a baseline or an ignore comment hides "
            f"{counted(len(checked.hidden_leaks), 'measured leak')}, at {places}."
        )
    if checked.measurements:
        yield f"{confirmed} of {counted(len(checked.measurements), 'finding')} confirmed."
    elif steps and not checked.hidden_leaks and not recording.has_failed and not totals.out_of_memory:
        if any(len(each.samples) >= FEWEST_SAMPLES for each in recording.passes.values()):
            yield "No findings, and no leak."
        else:
            yield f"No findings, but no loop ran for the {FEWEST_SAMPLES - 1} steps that it takes to see a leak."
    if recording.has_failed:
        yield f"The report is incomplete. {failure(recording)}"


def failure(recording: Recording) -> str:
    if recording.outcome == "no-torch":
        return (
            f"{recording.python} has no torch. Install it with `{shlex.quote(recording.python)} -m pip install "
            "torch`, or name your training environment with `--python`."
        )
    return (
        recording.cause
        if recording.outcome == "unusable"
        else f"The script did not finish: {printable(recording.cause)}"
    )
