"""Limits on size and nesting. Past them the parser overflows its stack, which kills the process."""

from __future__ import annotations

import re

from memlint.source.comments import COMMENT_OR_STRING
from memlint.source.document import SourceError

MAX_SOURCE_BYTES = 4 * 2**20
MAX_NOTEBOOK_BYTES = 512 * 2**20
"""With outputs. A notebook's code alone is held to `MAX_SOURCE_BYTES`."""
MAX_NESTING = 500
"""Brackets, operators and calls inside one another, in one expression."""
MAX_CHAIN = 5000
"""Adjacent string literals in one expression, or `elif` arms in one file."""

_NESTING_KEYWORD = re.compile(r" (?:not|and|or|if|for|lambda|await)\b")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"()[]{},\n+-*/%@&|^~.<>\\$"))
_OPENING, _CLOSING = frozenset(b"([{"), frozenset(b")]}")
_COMMA, _NEWLINE, _STRING = b",\n$"


def refuse_size(size: int, limit: int = MAX_SOURCE_BYTES) -> None:
    if size > limit:
        raise SourceError("limit", f"too large to check: {size / 2**20:.1f} MiB, and the limit is {limit // 2**20} MiB")


def refuse_depth(text: str) -> None:
    """Bound the depth of the tree from above, without parsing."""
    if text.count("elif") > MAX_CHAIN:
        raise SourceError("limit", f"too deep to check: more than {MAX_CHAIN} `elif` arms")
    code = _NESTING_KEYWORD.sub("+", COMMENT_OR_STRING.sub(_placeholder, text))
    skeleton = code.encode(errors="replace").replace(b"\\\n", b"\\").translate(None, _NOT_STRUCTURE)
    depth = strings = 0
    outer: list[int] = []
    for index, mark in enumerate(skeleton):
        if mark == _NEWLINE:
            if not outer:
                depth = strings = 0
        elif mark == _COMMA:
            depth, strings = outer[-1] if outer else 0, 0
        elif mark in _CLOSING:
            depth = outer.pop() if outer else 0
        elif mark == _STRING:
            strings += 1
        else:
            depth += 1
            if mark in _OPENING:
                outer.append(depth)
        if depth > MAX_NESTING or strings > MAX_CHAIN:
            line = skeleton.count(b"\n", 0, index) + skeleton.count(b"\\", 0, index) + 1
            raise SourceError("limit", f"too deep to check: an expression nests over {MAX_NESTING} levels", line)


def _placeholder(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == "#":
        return ""
    prefix = match.string[max(0, match.start() - 2) : match.start()].lower()
    if len(token) > MAX_NESTING and ("f" in prefix or "t" in prefix):
        # The fields of a long f-string are code, and can nest too.
        longest = max(re.findall(r"\{[^{}]*", token), key=len, default="")
        return "$(" + re.sub(r"[\n,)\]\\]", "", longest) + ")" * (1 + sum(map(longest.count, "([{"))) + _lines(token)
    return "$" + _lines(token)


def _lines(token: str) -> str:
    return "(" + "\n" * token.count("\n") + ")" if "\n" in token else ""
