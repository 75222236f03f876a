"""What the parent asks of the probe, and the channel on which the probe answers."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Request:
    target: str
    arguments: list[str] = field(default_factory=list)
    is_module: bool = False
    device: str = "auto"
    steps: int = 8
    write_guard: bool = True
    card_name: str = "Virtual GPU"
    capability: list[int] = field(default_factory=lambda: [8, 0])
    capacity: int | None = None
    estimate: bool = False
    """The card sets no limit, so that the whole peak is seen."""
    finds_leaks: bool = True
    """Look for holders, and run a second epoch."""
    shapes_only: bool = False
    batch_size: int | None = None
    replaced_batch_size: int | None = None
    """Loaders of this size get `batch_size`. Without it, the probe guesses which is the training loader's."""
    watched_lines: list[list[Any]] = field(default_factory=list)
    """The path and line of each finding that a few more steps might reach."""
    scratch: str = ""


def launcher_number(name: str, default: int) -> int:
    """A variable that torchrun sets. An empty one, or a template that was never filled in, counts as unset."""
    given = os.environ.get(name, "").strip()
    return int(given) if given.isdecimal() else default


class Channel:
    """One JSON object a line, written at once, so that a process that is killed has still told what it knew."""

    def __init__(self, scratch: str) -> None:
        self._descriptor = os.open(os.path.join(scratch, "events"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._pid = os.getpid()

    def send(self, kind: str, **fields: object) -> None:
        if os.getpid() == self._pid:
            data = json.dumps({"kind": kind, **fields}).encode() + b"\n"
            while data:
                data = data[os.write(self._descriptor, data) :]
