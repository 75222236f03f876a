"""What the parent asks of the probe."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

VARIABLE = "MEMLINT_REQUEST"
"""Names the request's file to the script's Python children."""

MAGIC = "__memlint_magic__"
"""What a notebook's cells call in place of a magic or a shell command."""
LARGEST_REAL_RUN = 8 * 2**30
"""Bytes on the virtual GPU. With values, they are all the host's memory."""


@dataclass
class Request:
    target: str
    arguments: list[str] = field(default_factory=list)
    is_module: bool = False
    is_command: bool = False
    """The target is a program, such as a launcher or a shell, and the Python processes that it starts are measured."""
    cells: list[tuple[int, str]] = field(default_factory=list)
    """Of a notebook, with their numbers."""
    names_tensorflow: bool = False
    """The script imports TensorFlow or Keras, and not torch."""
    input_shape: list[int] = field(default_factory=list)
    device: str = "auto"
    steps: int = 8
    write_guard: bool = True
    card_name: str = "Virtual GPU"
    capability: list[int] = field(default_factory=lambda: [8, 0])
    capacity: int | None = None
    gpus: int = 1
    is_one_of_ranks: bool = False
    """The script is started as torchrun would start it, with a rank for each card."""
    supplied_packages: list[str] = field(default_factory=list)
    """The script has failed for want of these, and the probe has stand-ins."""
    estimate: bool = False
    """The peak is sought, not leaks: the card sets no limit, and the worst batch is traced."""
    shapes_only: bool = False
    computes_data: bool = False
    """Even so, what no weight has a part in is computed: masks of labels, distances between points."""
    selects_all: bool = False
    """A mask whose values were not computed selects everything."""
    needs_values: bool = False
    """The arithmetic is never skipped, however large the job."""
    batch_size: int | None = None
    replaced_batch_size: int | None = None
    """Loaders of this size get `batch_size`. Without it, the probe guesses which is the training loader's."""
    seeks_remedies: bool = False
    remedies: dict[str, Any] = field(default_factory=dict)
    """Those to apply, each with the setting that it was offered with."""
    watched_lines: list[list[Any]] = field(default_factory=list)
    """The path and line of each finding that is to be measured."""
    unadvanced_loops: list[list[Any]] = field(default_factory=list)
    """The path and line of each loop that may be cut, but whose variables the script needs left alone."""
    uncut_loops: list[list[Any]] = field(default_factory=list)
    unforced_branches: list[list[Any]] = field(default_factory=list)
    """The path and line of each branch that the script did not survive being made to take."""
    rewritten_files: list[list[str]] = field(default_factory=list)
    """Of libraries, whose loops are to be treated like the user's."""
    largest_samples: dict[str, list[int]] = field(default_factory=dict)
    """What an earlier trace found in each data set."""
    scratch: str = ""

    @classmethod
    def read(cls, path: str) -> Request:
        with open(path, encoding="utf-8") as stream:
            return cls(**json.load(stream))


def launcher_number(name: str, default: int) -> int:
    """A variable that torchrun sets. An empty one, or a template that was never filled in, counts as unset."""
    given = os.environ.get(name, "").strip()
    return int(given) if given.isdecimal() else default
