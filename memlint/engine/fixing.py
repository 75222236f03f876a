"""Fixes files in memory, pass after pass, and writes them once all is settled."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from memlint.analysis.module import Module
from memlint.engine.atomic import write_atomically
from memlint.engine.notebook_edits import apply_to_notebook
from memlint.engine.session import Session
from memlint.engine.text_edits import apply_edits, compatible_fixes
from memlint.findings import Finding
from memlint.source import deep_stack
from memlint.source.document import Document, SourceError
from memlint.source.loading import bytes_of, document_of, is_notebook, read_source, text_of
from memlint.source.parsing import is_surely_valid

_MOST_PASSES = 25


@dataclass
class Draft:
    path: Path
    saved: bytes
    before: str
    after: str
    fixes: int = 0

    def encoded(self, text: str) -> bytes:
        return bytes_of(self.path, text, like=self.saved)


class Fixer:
    def __init__(self, session: Session, *, unsafe: bool, given: dict[Path, bytes] | None = None) -> None:
        """`given` holds the content of files that came from standard input."""
        self._session = session
        self._unsafe = unsafe
        self._given = given or {}
        self._drafts: dict[Path, Draft] = {}
        self.refusals: dict[Path, str] = {}

    def fix(self) -> list[Draft]:
        session = self._session
        for _ in range(_MOST_PASSES):
            changed = [path for path, findings in session.visible().items() if self._fix_once(path, findings)]
            # A fix can bring a finding about in another file, but those are looked at only once this one is settled.
            if not session.recheck(changed or None):
                break
        return [each for each in self._drafts.values() if each.after != each.before]

    def write(self, drafts: list[Draft]) -> list[Draft]:
        """Returns those that were written. The findings of the others stand."""
        written = [each for each in drafts if self._write(each)]
        for draft in drafts:
            if draft not in written:
                self._session.workspace.set_buffer(draft.path, document_of(draft.path, draft.before))
        self._session.recheck(None)
        return written

    def _fix_once(self, path: Path, findings: list[Finding]) -> bool:
        outcome = self._session.outcomes[path]
        chosen = compatible_fixes(findings, outcome.fixed_last, unsafe=self._unsafe)
        if not chosen or path in self.refusals or (draft := self._draft(path)) is None:
            return False
        edits = [edit for each in chosen if each.fix for edit in each.fix.edits]
        text = (apply_to_notebook if is_notebook(path) else apply_edits)(draft.after, edits)
        try:
            document = document_of(path, text)
            is_broken = deep_stack.run(partial(self._breaks, path, document))
        except SourceError:
            is_broken = True
        if is_broken:
            self.refusals[path] = f"a fix for {chosen[0].code} would not parse, so it was left out; please report this"
            return False
        draft.after, draft.fixes = text, draft.fixes + len(chosen)
        self._session.workspace.set_buffer(path, document)
        return True

    def _breaks(self, path: Path, fixed: Document) -> bool:
        """Python has the last word where it can read the file, as it is stricter about indentation."""
        if is_surely_valid(self._session.workspace.document(path)) and not is_surely_valid(fixed):
            return True
        return len(Module(path, fixed).all_errors) > len(self._session.outcomes[path].errors)

    def _draft(self, path: Path) -> Draft | None:
        if path not in self._drafts:
            try:
                saved = self._given[path] if path in self._given else read_source(path)
                draft = Draft(path, saved, text := text_of(path, saved), text)
                if document_of(path, text) != self._session.workspace.document(path):
                    self.refusals[path] = "not fixed: it changed while it was being checked"
                elif draft.encoded(text) != saved:
                    self.refusals[path] = "not fixed: its encoding would not give the same bytes back"
                else:
                    self._drafts[path] = draft
            except SourceError as error:
                self.refusals[path] = f"not fixed: {error.message}"
        return self._drafts.get(path)

    def _write(self, draft: Draft) -> bool:
        path, data = draft.path, draft.encoded(draft.after)
        try:
            if (current := path.read_bytes()) == data:  # the same file, under another name
                return True
            if current != draft.saved:
                self.refusals[path] = "not fixed: it changed while it was being checked"
            elif not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
                self.refusals[path] = "not fixed: it is read-only"
            else:
                write_atomically(path, data, durable=True)
                return True
        except OSError as error:
            self.refusals[path] = f"not fixed: {error.strerror or error}"
        return False
