"""`memlint check --explain`."""

from __future__ import annotations

import re
from pathlib import Path

import click

from memlint.cli.group import Failure
from memlint.engine.discovery import absolute
from memlint.engine.session import Session
from memlint.report import explanation
from memlint.report.terminal import printable
from memlint.source.document import SourceError
from memlint.source.loading import is_notebook

# A place may be copied from a report, with its column and the word "cell".
_PLACE = re.compile(r"(?P<file>.+?):(?:cell[ _]?)?(?P<first>\d{1,9})(?::(?P<second>\d{1,9}))?(?::\d+)?:?")


def explained(session: Session, place: str) -> str:
    match = _PLACE.fullmatch(place)
    if match is None or (is_notebook(Path(match["file"])) and match["second"] is None):
        raise click.UsageError("`--explain` takes FILE:LINE, or FILE:CELL:LINE for a notebook")
    path, first = absolute(Path(match["file"])), int(match["first"])
    cell, line = (first, int(match["second"])) if is_notebook(path) else (None, first)
    try:
        found = session.explain(path, cell, line)
    except SourceError as error:
        where = f" (line {error.line})" if error.kind == "syntax" else ""
        raise Failure(printable(f"{place}: {error.message}{where}")) from None
    return explanation.render(f"{place.rstrip(':')}: {session.source_lines(str(path), cell)[line - 1].strip()}", found)
