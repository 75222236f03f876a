"""What a rule reports, in offsets. The engine turns it into a finding with lines and columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from memlint.analysis.context import Context, Site
from memlint.analysis.module import Place
from memlint.source.nodes import Node

_LONGEST_QUOTE = 48


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Label(NamedTuple):
    at: Site | Place
    message: str


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Fix:
    message: str
    edits: Sequence[Edit]
    is_safe: bool
    goes_last: bool = False
    """It waits for the rule's other fixes in the file, after which it has more to do."""
    doubt: Label | None = None
    """Where the proof that it is safe ended."""


@dataclass(frozen=True)
class Diagnostic:
    at: Site | Place
    severity: Severity
    message: str
    help: str
    related: Sequence[Label] = ()
    fix: Fix | None = None
    covers: Node | None = None
    """Where it explains the findings of the rules that it comes before. By default, its own statement."""
    hangs_on: Context | None = None
    """The callers of this context's root may change the verdict, so they are run too."""
    repeats: Site | None = None
    """Another finding, whose cure is this one's too. Only that one is shown."""


def quoted(at: Site | Place, otherwise: str = "this") -> str:
    """The user's own words in backticks, unless they are too long for a message."""
    text = at.module.text(at.node)
    return otherwise if "\n" in text or "`" in text or len(text) > _LONGEST_QUOTE else f"`{text}`"
