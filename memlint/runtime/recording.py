"""What the probe has told so far."""

from __future__ import annotations

import json
import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

Line = tuple[str, int]
Stack = tuple[Line, ...]
_SUCCESSES = ("finished", "stopped")


class Weight(NamedTuple):
    device_bytes: float = 0
    host_bytes: float = 0
    graph_nodes: float = 0


class Loader(NamedTuple):
    line: Line | None
    """Where batches are taken from it."""
    batch_size: int | None
    own_batch_size: int | None
    """As the script set it."""
    samples: int | None


@dataclass
class Sample:
    allocated: int
    peak: int
    event: int
    """How long the allocation history was."""
    holders: dict[str, Weight]


@dataclass(eq=False)
class Pass:
    """One pass of one loop, such as an epoch of validation."""

    loop: int
    counted_by: str
    line: Line | None
    length: int | None
    """The real number of steps."""
    trains: bool
    samples: list[Sample] = field(default_factory=list)
    retainers: dict[str, set[Stack]] = field(default_factory=dict)
    bounded: set[str] = field(default_factory=set)
    lines: Counter[Line] = field(default_factory=Counter)
    """In how many watched steps each line ran."""
    loader: Loader | None = None


class Recording:
    def __init__(self, python: str) -> None:
        self.python = python
        self.passes: dict[int, Pass] = {}
        self.drawn_from: list[Loader] = []
        """The loaders on which the script calls `next`, the latest last."""
        self.drawn_to_train: list[Loader] = []
        self.facts: dict[str, Any] = {}
        """The latest value of each total and of each closing figure."""
        self.bytes_by_line: dict[Line, int] = {}
        self.graphs: dict[Stack, int | None] = {}
        """The bytes that each watched forward recorded; None where it recorded no graph."""
        self.differentiated: set[Stack] = set()
        self.outcome = self.cause = self.output = ""
        self.ended_by: tuple[str, str] | None = None
        self._unfinished = b""

    @property
    def has_failed(self) -> bool:
        return self.outcome not in (*_SUCCESSES, "out-of-memory")

    @property
    def could_start(self) -> bool:
        return self.outcome not in ("no-torch", "unusable")

    def read(self, events: BinaryIO) -> bool:
        *lines, self._unfinished = (self._unfinished + events.read()).split(b"\n")
        for line in lines:
            self._take(json.loads(line))
        return bool(lines)

    def close(self, exit_status: int) -> None:
        if self.ended_by is not None:
            self.outcome, self.cause = self.ended_by
        elif self.outcome:
            return
        elif exit_status == 0 and self.facts:
            self.outcome = "finished"
        elif exit_status < 0:
            hint = ", which is how the system ends a process when host memory runs out" * (exit_status == -9)
            self.outcome, self.cause = "failed", f"it was ended by a signal ({signal.strsignal(-exit_status)}){hint}"
        else:
            self.outcome, self.cause = (
                "failed" if self.facts else "unusable",
                f"{self.python} exited with status {exit_status}",
            )

    def _take(self, event: dict[str, Any]) -> None:
        kind = event.pop("kind")
        if kind == "run":
            begun = Pass(
                event["loop"],
                event["counted_by"],
                _line(event["line"]),
                event.get("length"),
                event["counted_by"] == "backward",
            )
            begun.loader = _loader(event) if begun.counted_by == "loader" else None
            self.passes[event["run"]] = begun
            self.drawn_to_train += self.drawn_from[-1:] if begun.trains else []
        elif kind == "batch":
            drawn = _loader(event)
            self.drawn_from = [*(each for each in self.drawn_from if each != drawn), drawn]
        elif kind == "trains":
            self.passes[event["run"]].trains = True
        elif kind == "sample":
            self._take_sample(self.passes[event.pop("run")], event)
        elif kind == "forward":
            self.graphs[_stack(event["stack"])] = event["bytes"] if event["has_graph"] else None
        elif kind == "differentiated":
            self.differentiated.add(_stack(event["stack"]))
        elif kind == "end":
            self.outcome, self.cause = event["outcome"], event["cause"]
        else:
            self.facts |= event

    def _take_sample(self, current: Pass, event: dict[str, Any]) -> None:
        holders = {name: Weight(*each) for name, each in event.pop("holders").items()}
        current.samples.append(Sample(event["allocated"], event["peak"], event.pop("event"), holders))
        current.bounded.update(event.pop("bounded"))
        current.lines.update((path, line) for path, line, _ in event.pop("lines"))
        for name, stacks in event.pop("retainers").items():
            current.retainers.setdefault(name, set()).update(map(_stack, stacks))
        for path, line, size in event.pop("by_line"):
            self.bytes_by_line[path, line] = max(size, self.bytes_by_line.get((path, line), 0))
        self.facts |= event


def _line(given: list[Any] | None) -> Line | None:
    return (given[0], given[1]) if given else None


def _loader(event: dict[str, Any]) -> Loader:
    return Loader(_line(event["line"]), event["batch_size"], event["own_batch_size"], event["samples"])


def _stack(lines: list[list[Any]]) -> Stack:
    return tuple((path, line) for path, line in lines)
