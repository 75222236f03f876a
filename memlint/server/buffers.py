"""What is open in the editor."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from memlint.source.document import Document
from memlint.source.limits import refuse_size
from memlint.source.notebook import document_of_cells

Cell = int | None


@dataclass(frozen=True)
class Part:
    """A text document: a whole script, or one cell."""

    uri: str
    text: str
    version: int | None


@dataclass(frozen=True)
class Buffer:
    path: Path
    parts: dict[Cell, Part]
    is_untitled: bool = False

    def document(self) -> Document:
        """Raises `SourceError`."""
        if None in self.parts:
            refuse_size(len(self.parts[None].text))
            return Document.of_script(self.parts[None].text)
        return document_of_cells((cell, part.text) for cell, part in self.parts.items() if cell is not None)

    def cell_of(self, uri: str) -> Cell:
        return next(cell for cell, part in self.parts.items() if part.uri == uri)
