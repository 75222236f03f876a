"""`memlint doctor`."""

from __future__ import annotations

import os
import stat
import sys
from dataclasses import asdict

import click

from memlint.cli.group import Failure
from memlint.cli.output import emit, standard_input
from memlint.doctor.diagnosis import Diagnosis, diagnose_log
from memlint.doctor.gpus import list_gpus
from memlint.doctor.local_files import local_files
from memlint.engine.config import Configuration, Overrides
from memlint.engine.session import Session
from memlint.report import doctor_text, json_format, text
from memlint.report.terminal import counted, printable
from memlint.report.view import View


@click.command("doctor")
@click.argument("log", required=False, type=click.Path(readable=False, allow_dash=True))
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full", help="Default: full.")
def command(log: str | None, output_format: str) -> None:
    """Explain an out-of-memory error, and show what holds the GPU.

    LOG is a file with the error anywhere in it, and `-` reads standard input.
    """
    if log is None and _has_piped_input():  # it is not read unasked, as a pipe that stays open would hang this
        emit("memlint: to read the log from standard input, use `memlint doctor -`.\n", to_stderr=True)
    diagnosis, named = (None, []) if log is None else _diagnose(log)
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


def _has_piped_input() -> bool:
    mode = 0 if sys.stdin is None else os.fstat(sys.stdin.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _diagnose(log: str) -> tuple[Diagnosis | None, list[str]]:
    try:
        with standard_input() if log == "-" else open(log, "rb") as stream:
            return diagnose_log(stream)
    except OSError as error:
        raise Failure(f"cannot read {'standard input' if log == '-' else printable(log)}: {error.strerror}") from None
