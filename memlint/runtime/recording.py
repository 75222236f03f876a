"""What one launch of a script has told: a trace from each of its processes, and how it ended."""

from __future__ import annotations

import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from memlint.probe import trace as events
from memlint.probe.trace import Ended, Gap, Line, Outcome, decode, place_text
from memlint.runtime.traces import Trace

_SUCCESSES = ("finished", "stopped")


@dataclass
class Recording:
    python: str
    traces: dict[str, Trace] = field(default_factory=dict)
    """The oldest process first."""
    ending: Ended = field(default_factory=lambda: Ended("unusable"))
    output: str = ""
    guard: Literal["mounts", "python", "python and landlock"] | None = None
    changes: int = 0
    """That the guard kept off the disk."""
    withheld: list[str] = field(default_factory=list)
    """The host of each upload that the guard kept back."""
    own_gaps: list[Gap] = field(default_factory=list)
    branches_traced: set[Line] = field(default_factory=set)
    """By an earlier attempt, which failed only later and needed no more than this one."""
    with_less_selected: Recording | None = None
    """Where this one takes a mask to select everything, and so needs much more."""
    _positions: dict[str, int] = field(default_factory=dict)

    @property
    def trace(self) -> Trace:
        """Of the process that does the work: the fullest of those that train."""
        return max(self.traces.values(), key=lambda each: (each.trains, each.peak, len(each.passes)), default=Trace())

    @property
    def outcome(self) -> Outcome:
        return self.ending.outcome

    @property
    def has_failed(self) -> bool:
        return self.outcome not in (*_SUCCESSES, "out-of-memory")

    @property
    def has_run_out(self) -> bool:
        return self.outcome == "out-of-memory" or any(each.all(events.RanOut) for each in self.traces.values())

    @property
    def could_start(self) -> bool:
        return self.outcome not in ("no-torch", "unusable")

    @property
    def gaps(self) -> list[Gap]:
        found = [gap for each in self.traces.values() for gap in each.all(Gap)]
        found = [each for each in found if each.branch not in self.branches_traced]
        if self.outcome == "stopped" and self.ending.has_work_left:
            text = (
                f"The loop inside the call at {place_text(self.ending.line)} belongs to a library and cannot be cut "
                "short, so the code after it was not reached. Set the script's options so that it ends sooner."
            )
            found.append(Gap(text, "blocks"))
        return list(dict.fromkeys([*found, *self.own_gaps]))

    def read(self, folder: Path) -> bool:
        """True if there was anything new."""
        before = sum(self._positions.values())
        for path in sorted(folder.iterdir()):
            with path.open("rb") as stream:
                stream.seek(position := self._positions.get(path.name, 0))
                complete = stream.read().rpartition(b"\n")[0]
            self._positions[path.name] = position + len(complete) + bool(complete)
            for event in (each for line in complete.splitlines() for each in decode(line)):
                self.traces.setdefault(path.name, Trace()).take(event)
        return sum(self._positions.values()) > before

    @property
    def ranks(self) -> int:
        """Of an estimate, in which one process plays for all."""
        return max((ranked.ranks for each in self.traces.values() for ranked in each.all(events.Ranked)), default=1)

    def close(self, exit_status: int, ended_by: Ended | None) -> None:
        """A launcher fails because its script does, so the failure of a process that used the card comes first."""
        idle = [ended for each in self.traces.values() for ended in each.all(Ended) if not each.peak]
        told = [ended for each in self.traces.values() for ended in each.all(Ended)]
        told.sort(key=lambda each: (each.outcome in _SUCCESSES, each in idle, each.line is None, not each.traceback))
        if ended_by is not None:
            self.ending = Ended(ended_by.outcome, ended_by.cause, told[0].traceback if told else "", None, True)
        elif told:
            self.ending = told[0]
        elif exit_status == 0 and self.traces:
            self.ending = Ended("finished")
        elif exit_status < 0:
            hint = ", which is how the system ends a process when host memory runs out" * (exit_status == -9)
            cause = f"it was ended by a signal ({signal.strsignal(-exit_status)}){hint}"
            self.ending = Ended("failed", cause, has_work_left=True)
        else:
            cause = f"{self.python} exited with status {exit_status}"
            self.ending = Ended("failed" if self.traces else "unusable", cause, has_work_left=True)
