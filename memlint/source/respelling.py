"""Rewrites the few forms that CPython accepts and LibCST refuses.

Only LibCST sees the result. Offsets come from the original text, so words, strings and lines keep their order.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator

from memlint.source.comments import COMMENT_OR_STRING

_TOKEN = re.compile(
    rf"""(?P<prefix>[rR]?[fFtT][rR]?)(?P<quote>'{{3}}|"{{3}}|'|")|[rRbBuU]{{0,2}}(?:{COMMENT_OR_STRING.pattern})
    |0[xX][\da-fA-F_]+|0[bBoO][\d_]+|\d[\d_]*\.?[\d_]*(?:[eE][-+]?\d+)?[jJ]?|\w+|\\\n|[ \t\f]+|\*\*|.""",
    COMMENT_OR_STRING.flags,
)
_BARE_GENERATOR = re.compile(r"\{[^{}()\[\]]*\sfor\s")
_INDENTATION = re.compile(r"(?:[ \t\f]*\\\n)*[ \t\f]*")
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_LONGEST_RUN_OF_STRINGS = 1000


def respelled(text: str) -> str:
    lines, at = [], 0
    while at < len(text):
        indentation = _INDENTATION.match(text, at)
        assert indentation is not None
        tokens = list(_logical_line(text, indentation.end()))
        at = indentation.end() + sum(map(len, tokens))
        for respell in (_unbracket_annotated_targets, _unpack_late_bases_as_keywords, _break_up_runs_of_strings):
            respell(tokens)
        lines += [_in_spaces(indentation[0]), *_with_keywords_spaced(tokens)]
    return "".join(lines)


def _logical_line(text: str, at: int, ends: str = "\n") -> Iterator[str]:
    """The tokens up to one of `ends` outside brackets. They are as long as the text that they stand for."""
    depth = 0
    while match := _TOKEN.match(text, at):
        yield (token := _interpolated_string(text, match) if match["quote"] else match[0])
        if token in ends and depth <= 0:
            return
        depth += (token in _OPENING) - (token in _CLOSING)
        at += len(token)


def _interpolated_string(text: str, opening: re.Match[str]) -> str:
    """As an f-string, since LibCST cannot join template strings. Its fields may hold strings with the same quotes."""
    quote, at = opening["quote"], opening.end()
    pieces, open_fields = [opening[0].lower().replace("t", "f")], 0
    escape = r"\\[^{}]" if "r" in opening["prefix"].lower() else r"\\N\{[^}]*\}|\\[^{}]"
    parts = re.compile(rf"{quote}|{escape}|.", re.DOTALL)
    while (part := parts.match(text, at)) and part[0] != quote:
        piece = part[0]
        if piece == "{" and not open_fields and text.startswith("{{", at):
            piece = "{{"
        elif piece == "{":
            piece += "".join(_logical_line(text, at + 1, ends=":}"))
            open_fields += piece.endswith(":")
        elif piece == "}" and open_fields:
            open_fields -= 1
        pieces.append(piece)
        at += len(piece)
    string = "".join(pieces) + (quote if part else "")
    if any(map(_BARE_GENERATOR.match, pieces)):  # allowed before Python 3.12; it is never run, so it can be text
        return string[len(opening["prefix"]) :].ljust(len(string))
    return string


def _in_spaces(indentation: str) -> str:
    """Of lines that hold only a backslash, the first that is indented counts. A form feed starts the count afresh."""
    widths = [len(each.rpartition("\f")[2].expandtabs()) for each in indentation.split("\\\n")]
    return "\n" * (len(widths) - 1) + " " * next(filter(None, widths), 0)


def _code(tokens: list[str]) -> Iterator[tuple[int, str, int]]:
    """Each token but blanks and comments, with its index and the number of brackets around it."""
    depth = 0
    for index, token in enumerate(tokens):
        if token.strip("\\\n \t\f") and token[0] != "#":
            depth -= token in _CLOSING
            yield index, token, depth
            depth += token in _OPENING


def _unbracket_annotated_targets(tokens: list[str]) -> None:
    """`(x): int = 5`."""
    outer = [(-1, ";"), *((index, token) for index, token, depth in _code(tokens) if not depth)]
    for (_, before), (start, opening), (end, _), (_, after) in zip(*(outer[k:] for k in range(4)), strict=False):
        if before in (";", ":") and opening == "(" and after == ":":
            target = [token for _, token, _ in _code(tokens[start : end + 1])]
            while [token for _, token, depth in _code(target) if not depth] == ["(", ")"]:
                target = target[1:-1]
            line_breaks = "\\\n" * sum(each in ("\n", "\\\n") for each in tokens[start:end])
            tokens[start : end + 1] = [" ".join(target) + line_breaks, *[""] * (end - start)]


def _unpack_late_bases_as_keywords(tokens: list[str]) -> None:
    """`class A(metaclass=M, *bases)`."""
    has_keyword, previous = False, ""
    for index, token, depth in _code(tokens) if tokens[:1] == ["class"] else ():
        if not depth and token == ":":
            return
        if depth == 1 and token == "*" and previous == "," and has_keyword:
            tokens[index] = "**"
        has_keyword, previous = depth > 0 and (has_keyword or (depth == 1 and token == "=")), token


def _break_up_runs_of_strings(tokens: list[str]) -> None:
    """LibCST joins no more than 3,000 adjacent strings."""
    run = 0
    for index, token, _ in _code(tokens):
        run = run + 1 if len(token) > 1 and token[-1] in "'\"" else 0
        if run and run % _LONGEST_RUN_OF_STRINGS == 0:
            tokens[index] = "+" + token


def _with_keywords_spaced(tokens: list[str]) -> Iterator[str]:
    """`return(a if b else c)`."""
    for index, token in enumerate(tokens):
        yield f"{' ' * bool(index)}{token} " if keyword.iskeyword(token) else token
