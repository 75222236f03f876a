"""`memlint doctor`."""

from __future__ import annotations

from dataclasses import asdict
from typing import BinaryIO

import click

from memlint.cli.group import Failure
from memlint.cli.output import emit
from memlint.doctor.diagnosis import diagnose_log
from memlint.doctor.gpus import list_gpus
from memlint.doctor.local_files import local_files
from memlint.engine.config import Configuration, Overrides
from memlint.engine.session import Session
from memlint.report import doctor_text, json_format, text
from memlint.report.terminal import counted
from memlint.report.view import View


@click.command("doctor")
@click.argument("log", required=False, type=click.File("rb"))
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full", help="Default: full.")
def command(log: BinaryIO | None, output_format: str) -> None:
    """Explain an out-of-memory error, and show what holds the GPU.

    LOG is a file with the error anywhere in it, and `-` reads standard input.
    """
    try:
        diagnosis, named = diagnose_log(log) if log else (None, [])
    except OSError as error:
        raise Failure(f"cannot read the log: {error.strerror}") from None
    session = Session(Configuration(Overrides()), use_cache=True, owns_process=True)
    session.check_paths(local_files(named))
    report, (gpus, reason) = session.report(), list_gpus()
    if output_format == "json":
        found = {"diagnosis": diagnosis and asdict(diagnosis), "gpus": [asdict(each) for each in gpus]}
        emit(json_format.dumps({**json_format.as_object(report), **found}))
        return
    linted = (
        f"{counted(len(report.findings), 'finding')} in the {counted(report.files_checked, 'file')} that the "
        "traceback names.\n\n"
    )
    emit(
        doctor_text.diagnosis(diagnosis) * bool(log)
        + linted * bool(report.files_checked)
        + text.full(View(report, session.source_lines))
        + doctor_text.gpus(gpus, reason)
    )
