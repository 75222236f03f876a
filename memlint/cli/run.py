"""`memlint run`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from memlint.cli.group import Failure
from memlint.cli.output import emit
from memlint.cli.script_options import SETTINGS, ScriptCommand, ScriptOptions, script_options
from memlint.engine.config import Configuration, Overrides
from memlint.engine.session import Session
from memlint.findings import SEVERITIES
from memlint.readers import reader_for
from memlint.report import html, json_format, run_text, text
from memlint.report.view import View
from memlint.runtime.check import Checked, rank, run_and_pair
from memlint.runtime.recording import Recording


@click.command("run", cls=ScriptCommand, context_settings=SETTINGS)
@script_options(default_steps=8)
@click.option(
    "--device",
    type=click.Choice(["auto", "native", "virtual"]),
    default="auto",
    help="auto: CUDA if there is a GPU, else a virtual one. native: whatever the script picks.",
)
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="The lowest severity at which a confirmed finding fails. Default: warning.",
)
def command(device: str, fail_on: str | None, **given: Any) -> None:
    """Run a few steps, and measure what each finding costs.

    SCRIPT may also be a notebook or a command. All that follows it goes to it, and its output to standard error.
    """
    options = ScriptOptions(**given)
    session = Session(Configuration(Overrides(fail_on=fail_on)), use_cache=True, owns_process=True)
    launch = options.launch().but(device=device)
    if reader_for(launch.request.target):
        raise Failure("`run` measures PyTorch jobs; use `memlint estimate` for Caffe and MATLAB")
    checked = run_and_pair(session, launch, options.card, _tell, _progress())
    recording = checked.recording
    if not recording.could_start:
        raise Failure(run_text.failure(recording))
    emit(recording.output, to_stderr=True)
    emit("".join(map(text.warning_line, session.warnings())) * (not rank()), to_stderr=True)
    view = View(checked.report, session.source_lines, remarks=run_text.remarks(checked))
    emit(_render(options.output_format, launch.request.target, checked, view), options.destination)
    if options.output_format != "full" or options.output_file:
        emit("".join(f"{each}\n" for each in run_text.conclusions(checked)), to_stderr=True)
    confirmed = [finding for finding, each in checked.measurements.items() if each.verdict == "confirmed"]
    fails = checked.totals.out_of_memory or any(map(session.fails, confirmed))
    sys.exit(2 if recording.has_failed or (checked.totals.unseen and not fails) else int(fails))


def _tell(text: str) -> None:
    emit(f"memlint: {text}\n" * (not rank()), to_stderr=True)


def _progress() -> Callable[[Recording], None]:
    told: set[str] = set()

    def tell(recording: Recording) -> None:
        for current in recording.trace.passes.values():
            if current.repeats and not current.is_outer and (title := run_text.pass_title(current)) not in told:
                told.add(title)
                _tell(f"measuring {title}")

    return tell


def _render(output_format: str, target: str, checked: Checked, view: View) -> str:
    if output_format == "html":
        return html.run_page(target, checked, view)
    if output_format == "full":
        return (
            "\n"
            + text.full(view)
            + run_text.chart(checked.recording)
            + run_text.peak(checked)
            + "".join(f"{each}\n" for each in run_text.conclusions(checked))
        )
    document = json_format.as_object(checked.report)
    for entry, finding in zip(document["findings"], checked.report.findings, strict=True):
        entry["runtime"] = asdict(checked.measurements[finding])
    return json_format.dumps({**document, "runtime": asdict(checked.totals)})
