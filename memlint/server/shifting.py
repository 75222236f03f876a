"""Keeps findings in place while the code around them does not parse."""

from __future__ import annotations

from dataclasses import replace

from memlint.findings import Finding
from memlint.server.buffers import Buffer
from memlint.source.document import LINE_BREAK


def unchanged_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two share at the top, and how many more at the bottom."""
    top = _shared_start(old, new)
    return top, _shared_start(old[top:][::-1], new[top:][::-1])


def _shared_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def shifted(findings: list[Finding], before: Buffer, after: Buffer) -> list[Finding]:
    """Without their fixes, which were made for other text."""
    moved = []
    for cell, part in after.parts.items():
        for old_cell, old_part in before.parts.items():
            if old_part.uri == part.uri:
                old, new = LINE_BREAK.split(old_part.text), LINE_BREAK.split(part.text)
                top, bottom = unchanged_ends(old, new)
                for finding in (each for each in findings if each.cell == old_cell):
                    shift = len(new) - len(old) if finding.line > max(top, len(old) - bottom) else 0
                    if finding.end_line + shift <= len(new):
                        moved.append(
                            replace(
                                finding,
                                cell=cell,
                                line=finding.line + shift,
                                end_line=finding.end_line + shift,
                                related=(),
                                fix=None,
                            )
                        )
    return moved
