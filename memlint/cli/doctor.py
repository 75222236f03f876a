"""`memlint doctor`."""

from __future__ import annotations

import io
import os
import stat
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, cast

import click
from xopen import xopen

from memlint.cli.group import Failure
from memlint.cli.output import emit, file_unless_dash, standard_input
from memlint.cli.protection import refuse_as_report
from memlint.doctor.diagnosis import Diagnosis, diagnose
from memlint.doctor.gpus import list_gpus
from memlint.doctor.local_files import local_files
from memlint.doctor.log import Incident, last_incident, quoted_code, traceback_files
from memlint.doctor.snapshot import Snapshot
from memlint.doctor.snapshot.reading import PICKLE_START, SnapshotError, read_snapshot, refuse_size
from memlint.engine.config import ConfigError, Configuration, Overrides
from memlint.engine.session import Session
from memlint.report import doctor_html, doctor_text, json_format, text
from memlint.report.snapshot import SnapshotReport
from memlint.report.terminal import counted, printable
from memlint.report.view import View


@click.command("doctor")
@click.argument("file", required=False, type=click.Path(readable=False, allow_dash=True))
@click.option("--output-format", type=click.Choice(["full", "json", "html"]), default="full", help="Default: full.")
@click.option("--output-file", "-o", metavar="FILE", callback=file_unless_dash, help="Write the report to this file.")
def command(file: str | None, output_format: str, output_file: str | None) -> None:
    """Explain an out-of-memory error, and show what holds the GPU.

    FILE is a log with the error anywhere in it, or a memory snapshot. It may be compressed. `-` reads standard input.
    """
    if file is None and _has_piped_input():  # it is not read unasked, as a pipe that stays open would hang this
        emit("memlint: to read the log from standard input, use `memlint doctor -`.\n", to_stderr=True)
    if file is None and output_format == "html":
        raise click.UsageError("a page needs a FILE: a log or a memory snapshot")
    refuse_as_report(destination := Path(output_file) if output_file else None, [file or ""])
    found = None if file is None else _read(file)
    traceback = found.traceback if isinstance(found, Incident) else ""
    named = found.paths if isinstance(found, Snapshot) else traceback_files(traceback)
    files = local_files(named, quoted_code(traceback))
    diagnosis = diagnose(found) if isinstance(found, Incident) else None
    snapshot = SnapshotReport(found, files) if isinstance(found, Snapshot) else None
    session = _linted(list(files.values()))
    report = session.report()
    view = View(
        report,
        session.source_lines,
        remarks={each: snapshot.remark(each) for each in report.findings} if snapshot else {},
    )
    if output_format == "json":
        emit(_as_json(diagnosis, snapshot, view), destination)
    elif output_format == "html":
        emit(doctor_html.render(str(file), diagnosis, snapshot, view), destination)
    else:
        head = doctor_text.snapshot(snapshot) if snapshot else doctor_text.diagnosis(diagnosis) * bool(file)
        emit(head + _findings(view) + doctor_text.gpus(*list_gpus()), destination)


def _has_piped_input() -> bool:
    mode = 0 if sys.stdin is None else os.fstat(sys.stdin.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _read(file: str) -> Incident | Snapshot | None:
    name = "standard input" if file == "-" else printable(file)
    try:
        with standard_input() if file == "-" else open(file, "rb") as raw:
            stream = _Decompressed(raw)
            if not stream.is_pickle:
                return last_incident(stream)
            refuse_size(os.fstat(raw.fileno()).st_size)
            return Snapshot.of(read_snapshot(stream))
    except SnapshotError as error:
        raise Failure(f"{name}: {error}") from None
    except OSError as error:
        raise Failure(f"cannot read {name}: {error.strerror or error}") from None


class _Decompressed(io.BytesIO):
    """Each format's library has exceptions of its own, which become `OSError`."""

    def __init__(self, raw: BinaryIO) -> None:
        self._stream = cast("io.BufferedReader", xopen(raw, "rb", threads=0))
        self.is_pickle = self._guarded(self._stream.peek, 1)[:1] == PICKLE_START

    def read(self, size: int | None = -1) -> bytes:
        return self._guarded(self._stream.read, size)

    @staticmethod
    def _guarded(read: Callable[[Any], bytes], size: int | None) -> bytes:
        try:
            return read(size)
        except Exception as error:
            raise OSError(str(error)) from None


def _linted(paths: list[Path]) -> Session:
    """A mistake in the configuration must not stand between the user and the diagnosis."""
    try:
        session = Session(Configuration(Overrides()), use_cache=True, owns_process=True)
        session.check_paths(paths)
    except ConfigError as error:
        emit(f"memlint: the configuration was not used: {printable(str(error))}\n", to_stderr=True)
        session = Session(Configuration(Overrides(), isolated=True), use_cache=True, owns_process=True)
        session.check_paths(paths)
    return session


def _findings(view: View) -> str:
    report = view.report
    count = f"{counted(len(report.findings), 'finding')} in the {counted(report.files_checked, 'file')} that it names."
    return f"{count}\n\n" * bool(report.files_checked) + text.full(view)


def _as_json(diagnosis: Diagnosis | None, snapshot: SnapshotReport | None, view: View) -> str:
    document = json_format.as_object(view.report)
    for entry, finding in zip(document["findings"], view.report.findings, strict=True):
        entry.update({"snapshot": snapshot.share_of(finding)._asdict()} if snapshot else {})
    found = {"diagnosis": diagnosis and asdict(diagnosis), "snapshot": snapshot and snapshot.as_object()}
    return json_format.dumps({**document, **found, "gpus": [asdict(each) for each in list_gpus()[0]]})
