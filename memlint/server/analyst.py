"""Checks open buffers with the same engine as `memlint check`. It knows nothing of the protocol."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from memlint.analysis.workspace import Workspace
from memlint.engine.config import ConfigError, Configuration, Overrides
from memlint.engine.inputs import Inputs
from memlint.engine.outcome import Outcome
from memlint.engine.session import Session
from memlint.engine.text_edits import apply_edits, compatible_fixes
from memlint.findings import FileError, Finding
from memlint.server.buffers import Buffer
from memlint.server.shifting import shifted
from memlint.source import deep_stack
from memlint.source.document import SourceError

_SECONDS_DISK_IS_TRUSTED = 10
"""Not every editor reports changes to files that it has not opened."""
_MOST_FIX_PASSES = 10


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    findings: list[Finding] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)
    parses: bool = True


class Analyst:
    def __init__(self) -> None:
        self.workspace = Workspace()
        self.results: dict[Path, Result] = {}
        self.problems: list[str] = []
        """About configuration, each once."""
        self._last_good: dict[Path, Result] = {}
        self._told: set[str] = set()
        self._read_settings()

    def _read_settings(self) -> None:
        self._configuration = Configuration(Overrides())
        self._read_at = time.monotonic()

    def update(self, buffers: list[Buffer], *, everything: bool) -> list[Result]:
        """The results for these buffers, and for each other open one that they bear on."""
        if everything or time.monotonic() - self._read_at > _SECONDS_DISK_IS_TRUSTED:
            if everything or self.workspace.has_disk_changed():
                self.workspace.forget_disk()
            self._read_settings()
            everything = True
        errors = {each.path: self._offer(each) for each in buffers}
        fresh = [self._check(each, errors[each.path]) for each in buffers]
        inputs = Inputs(self.workspace)
        others = [each for path, each in self.results.items() if path not in errors and each.parses]
        stale = [
            each
            for each in others
            if everything or (each.outcome.inputs and not inputs.are_current(each.outcome.inputs))
        ]
        return fresh + [self._check(each.buffer, []) for each in stale]

    def close(self, path: Path) -> None:
        self.results.pop(path, None)
        self._last_good.pop(path, None)
        self.workspace.set_buffer(path, None)

    def with_safe_fixes(self, result: Result) -> Buffer:
        buffer, current = result.buffer, result
        for _ in range(_MOST_FIX_PASSES):
            chosen = compatible_fixes(current.findings, current.outcome.fixed_last, unsafe=False)
            edits = [edit for each in chosen if each.fix for edit in each.fix.edits]
            parts = {
                cell: replace(part, text=apply_edits(part.text, [each for each in edits if each.cell == cell]))
                for cell, part in buffer.parts.items()
            }
            if not edits or self._offer(fixed := replace(buffer, parts=parts)):
                break
            buffer, current = fixed, self._lint(fixed)
        self._offer(result.buffer)
        return buffer

    def _offer(self, buffer: Buffer) -> list[SourceError]:
        """Half-typed code does not replace the last version that parsed, so other files see no change either."""
        workspace, path = self.workspace, buffer.path
        before = workspace.buffers.get(path)
        try:
            workspace.set_buffer(path, buffer.document())
            errors = deep_stack.run(lambda: workspace.module(path).all_errors)
        except SourceError as error:
            errors = [error]
        is_partly_good = len(errors) < len(buffer.parts) and None not in buffer.parts
        was_as_bad = path not in self._last_good or len(errors) <= len(self._last_good[path].outcome.errors)
        if errors and not (is_partly_good and was_as_bad):
            workspace.set_buffer(path, before)
            return errors
        return []

    def _check(self, buffer: Buffer, errors: list[SourceError]) -> Result:
        path = buffer.path
        if not errors:
            result = self._last_good[path] = self._lint(buffer)
        elif path in self._last_good and all(each.kind == "syntax" for each in errors):
            good = self._last_good[path]
            result = Result(buffer, shifted(good.findings, good.buffer, buffer), parses=False)
        else:
            named = [
                FileError(each.kind, str(path), each.cell, each.line, each.column, each.message) for each in errors
            ]
            result = Result(buffer, outcome=Outcome(errors=named), parses=False)
        self.results[path] = result
        return result

    def _lint(self, buffer: Buffer) -> Result:
        try:
            return self._lint_with(self._configuration, buffer)
        except ConfigError as error:
            if str(error) not in self._told:
                self._told.add(str(error))
                self.problems.append(f"{error} The default settings are used until this is mended.")
            return self._lint_with(Configuration(Overrides(), isolated=True), buffer)

    def _lint_with(self, configuration: Configuration, buffer: Buffer) -> Result:
        session = Session(configuration, workspace=self.workspace)
        if not session.check_buffer(buffer.path, alone=buffer.is_untitled):
            return Result(buffer)
        return Result(buffer, session.visible()[buffer.path], session.outcomes[buffer.path])
