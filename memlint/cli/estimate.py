"""`memlint estimate`."""

from __future__ import annotations

import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from memlint.cli.group import INTERRUPTED, Failure
from memlint.cli.output import emit
from memlint.cli.script_options import SETTINGS, ScriptCommand, ScriptOptions, script_options
from memlint.readers import reader_for
from memlint.report import estimate_html, estimate_markdown, estimate_text, json_format, run_text
from memlint.runtime.comparison import Comparison, Limit, compare, read_report
from memlint.runtime.estimate import Estimate, NoEstimate, When, estimate, search_option
from memlint.runtime.launch import Launch
from memlint.runtime.option_search import PLACEHOLDER


@click.command("estimate", cls=ScriptCommand, context_settings=SETTINGS)
@script_options(default_steps=3, formats=("full", "json", "html", "markdown"))
@click.option(
    "--batch-size",
    type=click.IntRange(min=1),
    metavar="N",
    help="Replace the batch size of the training loader, and of others that have the same.",
)
@click.option("--input-shape", metavar="3x224x224", help="For Caffe and MATLAB: the size of one sample.")
@click.option(
    "--remedies/--no-remedies",
    default=None,
    help="Trace what each remedy saves. Default: only if the job may not fit.",
)
@click.option("--search", is_flag=True, help="Find the largest {n} in the script's arguments that fits.")
@click.option(
    "--compare",
    "earlier_file",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="Show what moved since this JSON report.",
)
@click.option("--max-increase", metavar="SHARE|SIZE", help="With --compare: fail if the peak rose by more, such as 5%.")
def command(
    batch_size: int | None,
    input_shape: str | None,
    remedies: bool | None,
    search: bool,
    earlier_file: Path | None,
    max_increase: str | None,
    **given: Any,
) -> None:
    """Predict peak GPU memory without a GPU, and make the job fit.

    SCRIPT may also be a notebook, a command, a Caffe solver or net, or a MATLAB script. All that follows it goes to it.
    It is run with shapes only, so what it prints is shown only if it fails.
    """
    if max_increase is not None and earlier_file is None:
        raise click.UsageError("`--max-increase` needs an earlier report, named with `--compare`")
    limit = None if max_increase is None else Limit.parse(max_increase)
    earlier = None if earlier_file is None else read_report(earlier_file)
    options = ScriptOptions(**given)
    launch = replace(options.launch(), is_quiet=True).but(
        device="virtual",
        estimate=True,
        shapes_only=True,
        batch_size=batch_size,
        input_shape=_sides(input_shape, options),
    )
    try:
        when: When = "in need" if remedies is None else "always" if remedies else "never"
        result = _search(launch, options, when) if search else estimate(launch, options.card, when, _tell)
    except NoEstimate as error:
        raise _failure(error, options) from None
    comparison = None if earlier is None else compare(earlier, vars(result), limit)
    emit(_render(options, result, comparison), options.destination)
    if result.is_interrupted:
        sys.exit(INTERRUPTED)
    sys.exit(1 if comparison and comparison.exceeds else {"no": 1, "unknown": 2}.get(result.fits or "", 0))


def _sides(shape: str | None, options: ScriptOptions) -> list[int]:
    if shape is None:
        return []
    if reader_for(options.title) is None:
        raise click.UsageError("`--input-shape` is for Caffe and MATLAB; a script's own data gives its shapes")
    if not re.fullmatch(r"[1-9]\d{0,8}(x[1-9]\d{0,8}){0,4}", shape.lower()):
        raise click.UsageError(f"`--input-shape` takes sides such as 3x224x224, not `{shape}`")
    return [int(each) for each in shape.lower().split("x")]


def _search(launch: Launch, options: ScriptOptions, remedies: When) -> Estimate:
    if options.card is None:
        raise click.UsageError("`--search` needs a card, named with `--gpu`")
    if not any(PLACEHOLDER in each for each in launch.request.arguments):
        raise click.UsageError("`--search` needs `{n}` in the script's arguments, as in `train.py --length {n}`")
    if remedies == "always":
        raise click.UsageError("`--search` and `--remedies` cannot be used together")
    return search_option(launch, options.card, _tell)


def _tell(text: str) -> None:
    emit(f"memlint: {text}\n", to_stderr=True)


def _failure(error: NoEstimate, options: ScriptOptions) -> Failure:
    recording = error.recording
    emit(recording.output, to_stderr=True)
    if options.output_format == "json" and recording.could_start:
        failure = {"outcome": recording.outcome, "cause": error.reason or recording.ending.cause}
        emit(_as_json(failure=failure), options.destination)
    return Failure(f"no estimate: {error.reason}" if error.reason else run_text.failure(recording))


def _render(options: ScriptOptions, result: Estimate, comparison: Comparison | None) -> str:
    if options.output_format == "full":
        return estimate_text.render(result, comparison)
    if options.output_format == "json":
        fields = {
            name: each
            for name, each in vars(result).items()
            if name not in ("step", "is_interrupted", "kinds_of_layer", "may_need_less")
        }
        return _as_json(estimate=fields, comparison=comparison and asdict(comparison))
    writer = estimate_html if options.output_format == "html" else estimate_markdown
    return str(writer.render(options.title, result, comparison))


def _as_json(**given: object) -> str:
    empty = dict.fromkeys(("estimate", "failure", "comparison"))
    return json_format.dumps({"version": json_format.VERSION, **empty, **given})
