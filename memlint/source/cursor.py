"""Finds each token of a parsed file in its text, in source order.

LibCST's `PositionProvider` costs several parses, and measures regenerated code, which is not always the input.
"""

from __future__ import annotations


class Cursor:
    """Every word, string and bracket must be taken in order; other punctuation may be skipped."""

    __slots__ = ("_next_hash", "at", "text")

    def __init__(self, text: str, at: int) -> None:
        self.text = text
        self.at = at
        self._next_hash = -1

    def take(self, token: str) -> int:
        """Move past the next occurrence of `token` outside comments, and return where it starts."""
        text = self.text
        start = text.index(token, self.at)
        while self._next_hash < start:
            if self._next_hash >= self.at:
                # Strings are taken whole, so a `#` on the way opens a comment.
                self.at = text.index("\n", self._next_hash)
                start = text.index(token, self.at)
            found = text.find("#", self.at)
            self._next_hash = found if found >= 0 else len(text)
        self.at = start + len(token)
        return start
