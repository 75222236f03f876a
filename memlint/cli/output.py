"""The standard streams, and the file that may take the place of one."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import click

from memlint.cli.group import Failure
from memlint.engine.atomic import is_stream, write_atomically
from memlint.report.terminal import printable_lines

_SECONDS_BEFORE_PROGRESS = 1.0


def emit(content: str | bytes, file: Path | None = None, *, to_stderr: bool = False) -> None:
    if file is not None:
        _save(content if isinstance(content, bytes) else click.unstyle(content).encode(errors="replace"), file)
        return
    stream = sys.stderr if to_stderr else sys.stdout
    if isinstance(content, str):
        content = content if "\x1b" not in content or _wants_colour(stream) else click.unstyle(content)
        content = content.encode(stream.encoding or "utf-8", "backslashreplace")
    elif stream.isatty():  # the user's own bytes, as in a diff
        content = printable_lines(content.decode(errors="replace")).encode(stream.encoding or "utf-8", "replace")
    try:
        stream.buffer.write(content)
        stream.buffer.flush()
    except BrokenPipeError:  # `| head` has seen enough; the exit code still counts
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise Failure(f"cannot write the output: {error.strerror}") from None


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise Failure("cannot read standard input: it is closed")
    return sys.stdin.buffer


def file_unless_dash(context: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    """For `--output-file`, where `-` is standard output."""
    return None if given in ("-", "/dev/stdout", "/dev/fd/1") else given


def _save(data: bytes, file: Path) -> None:
    try:
        if not is_stream(file):
            Path(os.path.realpath(file)).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, data)
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}") from None


def _wants_colour(stream: TextIO) -> bool:
    if not stream.isatty() and os.environ.keys().isdisjoint({"FORCE_COLOR", "TTY_COMPATIBLE"}):
        return False  # as in a hook, where importing rich would take a twentieth of the run
    from rich.console import Console

    console = Console(file=stream)
    return console.color_system is not None and not console.no_color


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """It appears only in a terminal, and only once the work has taken a while."""
    started = time.monotonic()
    bars: list[Any] = []

    def update(done: int, total: int) -> None:
        if not bars and sys.stderr.isatty() and time.monotonic() - started > _SECONDS_BEFORE_PROGRESS:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bars.extend([bar, bar.add_task(label)])
        if bars:
            bars[0].update(bars[1], completed=done, total=total)

    with ExitStack() as stack:
        yield update
