"""`memlint estimate`."""

from __future__ import annotations

import sys
from dataclasses import asdict, replace
from typing import Any

import click

from memlint.cli.group import Failure
from memlint.cli.output import emit
from memlint.cli.script_options import SETTINGS, ScriptCommand, ScriptOptions, script_options
from memlint.engine.session import relative
from memlint.report import estimate_text, html, json_format, run_text
from memlint.runtime.estimate import NoEstimate, estimate


@click.command("estimate", cls=ScriptCommand, context_settings=SETTINGS)
@script_options(default_steps=3)
@click.option(
    "--batch-size",
    type=click.IntRange(min=1),
    metavar="N",
    help="Replace the batch size of the training loader, and of others that have the same.",
)
def command(batch_size: int | None, **given: Any) -> None:
    """Predict peak GPU memory and the largest batch, without a GPU.

    All that follows SCRIPT goes to the script. It is run with shapes only, so what it prints is shown only if it fails.
    """
    options = ScriptOptions(**given)
    launch = replace(options.launch(), is_quiet=True).but(
        device="virtual", estimate=True, shapes_only=True, batch_size=batch_size
    )
    try:
        result = estimate(launch, options.card, lambda text: emit(f"memlint: {text}\n", to_stderr=True))
    except NoEstimate as error:
        emit(error.recording.output, to_stderr=True)
        recording = error.recording
        if options.output_format == "json" and recording.could_start:
            emit(
                _as_json(None, {"outcome": recording.outcome, "cause": error.reason or recording.ending.cause}),
                options.destination,
            )
        raise Failure(f"no estimate: {error.reason}" if error.reason else run_text.failure(recording)) from None
    if options.output_format == "json":
        fields = asdict(replace(result, lines=[{**each, "path": relative(str(each["path"]))} for each in result.lines]))
        emit(_as_json(fields, None), options.destination)
    else:
        is_html = options.output_format == "html"
        emit(
            html.estimate_page(launch.request.target, result) if is_html else estimate_text.render(result),
            options.destination,
        )
    sys.exit({"no": 1, "unknown": 2}.get(result.fits or "", 0))


def _as_json(fields: dict[str, Any] | None, failure: dict[str, str] | None) -> str:
    return json_format.dumps({"version": json_format.VERSION, "estimate": fields, "failure": failure})
