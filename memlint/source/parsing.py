"""A document to a tree, by way of LibCST."""

from __future__ import annotations

import ast
import re
import warnings
from typing import Any

from memlint.source import deep_stack
from memlint.source.comments import COMMENT_OR_STRING
from memlint.source.decoding import not_decodable
from memlint.source.document import Document, Segment, SourceError
from memlint.source.limits import SHALLOW, depth_of
from memlint.source.nodes import Scope, Statement, Tree
from memlint.source.respelling import respelled

_PYTHON_2 = re.compile(r"""\b(?:print|exec)\s+[\w"'>]|\braise\s+\w+\s*,|\bexcept\b.*,\s*\w+:|\b\d+L\b|<>|\bur["']|`""")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_INDENTED_CELL = "if 'indented cell':\n"


def parse(document: Document) -> tuple[Tree, list[SourceError]]:
    """The tree of every segment that parses, and an error for each that does not."""
    tree, errors = Tree([], Scope(None)), []
    for segment in document.segments:
        try:
            tree.body += _parse_segment(document, segment, tree)
        except SourceError as error:
            error.cell = segment.cell
            errors.append(error.with_traceback(None))
    return tree, errors


def is_surely_valid(document: Document) -> bool:
    """Python's own parser is eight times as fast, but knows no newer syntax. So only its yes counts."""
    return all(python_tree(document.text[each.start : each.end]) is not None for each in document.segments)


def python_tree(text: str) -> ast.Module | None:
    """None where Python's own parser refuses the text, or could run out of stack."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text) if depth_of(text) <= SHALLOW else None
    except (SourceError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _parse_segment(document: Document, segment: Segment, tree: Tree) -> list[Statement]:
    # Importing LibCST takes a quarter of a second, which a run served from the cache does not pay.
    import libcst

    from memlint.source.lower_statements import StatementLowering

    text = _text_only(document, segment)
    tree.is_deep |= (is_deep := depth_of(text) > SHALLOW)
    if segment.cell is not None:
        text = _runnable_cell(text)
    try:
        module: Any = deep_stack.in_thread(lambda: _parse_module(text)) if is_deep else _parse_module(text)
        body = module.body[0].body.body if text.startswith(_INDENTED_CELL) else module.body
        return StatementLowering(document.text, segment.start, tree.scope).statements(body)
    except libcst.ParserSyntaxError as error:
        raise _syntax_error(text, error.message, error.raw_line, error.raw_column) from None
    except (libcst.CSTValidationError, libcst.CSTLogicError, SyntaxError) as error:
        raise SourceError("syntax", str(error)) from None
    except RecursionError:
        raise SourceError("limit", "too deep to check: blocks nest too far") from None


def _text_only(document: Document, segment: Segment) -> str:
    """Without the bytes in comments that did not decode. Anywhere else they are an error."""
    text = document.text[segment.start : segment.end]
    if _NOT_TEXT.search(text):
        text = COMMENT_OR_STRING.sub(lambda each: _NOT_TEXT.sub("?", each[0]) if each[0][0] == "#" else each[0], text)
    if (stray := _NOT_TEXT.search(text)) is not None:
        _, line, column = document.position(segment.start + stray.start())
        cause = "the cell holds a NUL or half a surrogate pair" if segment.cell else not_decodable(ord(stray[0]) % 256)
        raise SourceError("encoding", cause, line, column)
    return text


def _parse_module(text: str) -> object:
    import libcst

    refusals = (libcst.ParserSyntaxError, libcst.CSTValidationError, libcst.CSTLogicError, TypeError)
    try:
        return libcst.parse_module(text)
    except refusals:
        return libcst.parse_module(respelled(text))


def _runnable_cell(text: str) -> str:
    """IPython runs a cell that is indented as a whole."""
    first = re.search(r"^(?:[ \t\f]*\f)?([ \t]*)[^ \t\f\n#]", text, re.MULTILINE)
    return _INDENTED_CELL + text if first and first[1] else text


def _syntax_error(text: str, message: str, line: int, column: int) -> SourceError:
    lines = text.split("\n")
    line = min(line, len(lines))
    cause = re.sub(r"^\w+ error: | at byte range .*", "", message, flags=re.DOTALL).strip()
    cause = cause[:1].lower() + cause[1:]
    if _PYTHON_2.search(lines[line - 1]):
        cause = f"this looks like Python 2, which memlint does not read ({cause})"
    return SourceError("syntax", cause, line - text.startswith(_INDENTED_CELL), column + 1)
