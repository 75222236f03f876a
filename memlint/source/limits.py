"""Limits on size and nesting. Past them the parser overflows its stack, which kills the process."""

from __future__ import annotations

import re
from functools import lru_cache

from memlint.source.comments import COMMENT_OR_STRING
from memlint.source.document import SourceError

MAX_SOURCE_BYTES = 4 * 2**20
MAX_NOTEBOOK_BYTES = 512 * 2**20
"""With outputs. A notebook's code alone is held to `MAX_SOURCE_BYTES`."""
MAX_NESTING = 10_000
"""Brackets, operators and calls inside one another in one expression, or the `elif` arms of one `if`."""
SHALLOW = 500
"""Code that nests no deeper is parsed on an ordinary stack."""

_ARM = re.compile(r"^([ \t]*)(el)?if\b", re.MULTILINE)
_NESTING_KEYWORD = re.compile(r"[^A-Za-z_](?:not|and|or|if|for|await|yield)\b")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"()[]{},\n+-*/%@&|^~.<>\\$"))
_OPENING, _CLOSING = frozenset(b"([{"), frozenset(b")]}")
_COMMA, _NEWLINE, _BACKSLASH, _LAMBDA = b",\n\\$"


def refuse_size(size: int, limit: int = MAX_SOURCE_BYTES) -> None:
    if size > limit:
        raise SourceError("limit", f"too large to check: {size / 2**20:.1f} MiB, and the limit is {limit // 2**20} MiB")


@lru_cache(maxsize=8)  # a file's tree and its record are mostly built one after the other
def depth_of(text: str) -> int:
    """Bounds the depth of the tree from above, without parsing. Raises `SourceError` past the limit."""
    return _expression_depth(text) + _longest_chain_of_arms(text)


def _longest_chain_of_arms(text: str) -> int:
    longest, arms = 0, dict[str, int]()
    for arm in _ARM.finditer(text) if "elif" in text else ():
        arms[arm[1]] = arms.get(arm[1], 0) + 1 if arm[2] else 0
        if (longest := max(longest, arms[arm[1]])) > MAX_NESTING:
            message = f"too deep to check: an `if` has over {MAX_NESTING:,} `elif` arms"
            raise SourceError("limit", message, text.count("\n", 0, arm.start()) + 1)
    return longest


def _expression_depth(text: str) -> int:
    code = _NESTING_KEYWORD.sub(_as_operator, COMMENT_OR_STRING.sub(_placeholder, text)).replace("lambda", "$")
    skeleton = code.encode(errors="replace").replace(b"\\\n", b"\\").translate(None, _NOT_STRUCTURE)
    depth = deepest = lambdas = 0
    outer: list[int] = []
    for index, mark in enumerate(skeleton):
        if mark == _NEWLINE:
            depth, lambdas = (depth, lambdas) if outer else (0, 0)
        elif mark == _COMMA:
            depth = outer[-1] if outer else 0
        elif mark in _CLOSING:
            depth = outer.pop() if outer else 0
        elif mark != _BACKSLASH:
            lambdas += mark == _LAMBDA  # the commas between its parameters do not end it
            depth += mark != _LAMBDA
            if mark in _OPENING:
                outer.append(depth)
            if depth + lambdas > deepest and (deepest := depth + lambdas) > MAX_NESTING:
                line = skeleton.count(b"\n", 0, index) + skeleton.count(b"\\", 0, index) + 1
                raise SourceError("limit", f"too deep to check: an expression nests over {MAX_NESTING:,} levels", line)
    return deepest


def _as_operator(keyword: re.Match[str]) -> str:
    return keyword[0][0] + "+"


def _placeholder(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == "#":
        return ""
    line_breaks = "\\\n" * token.count("\n")
    prefix = match.string[max(0, match.start() - 2) : match.start()].lower()
    if len(token) > SHALLOW and ("f" in prefix or "t" in prefix):
        # The fields of a long f-string are code, and can nest too.
        longest = max(re.findall(r"\{[^{}]*", token), key=len, default="")
        return "(" + re.sub(r"[\n,)\]\\]", "", longest) + ")" * (1 + sum(map(longest.count, "([{"))) + line_breaks
    return line_breaks
