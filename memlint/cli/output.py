"""The standard streams, and the file that may take the place of one."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import click

from memlint.cli.group import Failure
from memlint.engine.atomic import is_stream, write_atomically
from memlint.engine.baseline import is_baseline
from memlint.engine.config import CONFIG_FILES
from memlint.report.terminal import printable_lines

_SECONDS_BEFORE_PROGRESS = 1.0
_SOURCE_OR_CONFIGURATION = re.compile(
    r".*\.(py[iwx]?|ipynb|sh|c|cc|cpp|cu|h|toml|cfg|ini|ya?ml|lock)|\.git\w+|\.env|\.\w+rc|makefile|dockerfile"
    r"|requirements.*\.txt|config\.json"
)


def emit(content: str | bytes, file: Path | None = None, *, to_stderr: bool = False) -> None:
    if file is not None:
        _save(content if isinstance(content, bytes) else click.unstyle(content).encode(errors="replace"), file)
        return
    stream = sys.stderr if to_stderr else sys.stdout
    if isinstance(content, str):
        is_ready = "\x1b" not in content or _wants_colour(stream)
        content = (content if is_ready else click.unstyle(content)).encode(
            stream.encoding or "utf-8", "backslashreplace"
        )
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


def refuse_to_overwrite(file: Path | None, inputs: Iterable[str | Path | None] = ()) -> None:
    """Source, configuration, and the files that the command was given."""
    if file is None or is_stream(file):
        return
    names = {file.name.lower(), Path(os.path.realpath(file)).name.lower()}
    is_given = any(each and _is_same_file(each, file) for each in inputs)
    is_source = is_given or (os.path.exists(file) and any(map(_SOURCE_OR_CONFIGURATION.fullmatch, names)))
    if is_source or not names.isdisjoint(CONFIG_FILES):
        raise Failure(f"{file} is a source or configuration file, so it was left alone; name another file")


def refuse_as_report(file: Path | None, inputs: Iterable[str | Path | None] = ()) -> None:
    refuse_to_overwrite(file, inputs)
    if file is not None and not is_stream(file) and is_baseline(file):
        raise Failure(f"{file} is a baseline, so it was left alone; `--write-baseline` updates it")


def _is_same_file(one: str | Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def _save(data: bytes, file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, data)
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}") from None


def _wants_colour(stream: TextIO) -> bool:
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
