"""Text as a terminal shows it."""

from __future__ import annotations

import re
import unicodedata

import click

from memlint.findings import FileError, Finding, Related

COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The user's text must not move the cursor or change colours."""
    return _CONTROL.sub("\ufffd", text.replace("\t", "    ").replace("\f", " "))


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def location(item: Finding | FileError | Related) -> str:
    cell = "" if item.cell is None else f"cell {item.cell}:"
    return printable(f"{item.path}:{cell}{item.line}:{item.column}")


def bold(text: str, colour: str | None = None) -> str:
    return click.style(text, fg=colour, bold=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else noun + 's'}"
