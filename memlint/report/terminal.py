"""Text as a terminal shows it."""

from __future__ import annotations

import re

import click

from memlint.findings import FileError, Finding, Gap, Related

COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The user's text must not move the cursor or change colours."""
    return _CONTROL.sub("\ufffd", text.replace("\t", "    ").replace("\f", " "))


def printable_lines(text: str) -> str:
    return "\n".join(_CONTROL.sub("\ufffd", each.removesuffix("\r")) for each in text.split("\n"))


def shown_path(path: str) -> str:
    """GitHub Actions takes a line that starts with `::` for a command."""
    return f"./{path}" if path.lstrip().startswith("::") else path


def location(item: Finding | FileError | Gap | Related) -> str:
    cell = "" if item.cell is None else f"cell {item.cell}:"
    return printable(f"{shown_path(item.path)}:{cell}{item.line}:{item.column}")


def bold(text: str, colour: str | None = None) -> str:
    return click.style(text, fg=colour, bold=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun + 's'}"
