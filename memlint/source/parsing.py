"""A document to a tree, by way of LibCST."""

from __future__ import annotations

import ast
import re
import warnings
from functools import cache
from typing import Any

from memlint.source.comments import COMMENT_OR_STRING
from memlint.source.document import Document, Segment, SourceError
from memlint.source.limits import refuse_depth
from memlint.source.nodes import Scope, Statement, Tree

_PYTHON_2 = re.compile(r"""\b(?:print|exec)\s+[\w"'>]|\braise\s+\w+\s*,|\bexcept\b.*,\s*\w+:|\b\d+L\b|<>|\bur["']|`""")
_TIGHT_BRACKET = re.compile(COMMENT_OR_STRING.pattern + r"|(?P<tight>(?<=\w)(?=\()|\)(?=\w))", COMMENT_OR_STRING.flags)
_SURELY_VALID = "SimpleWhitespace Name Attribute Arg Element Expr Index SubscriptElement AssignTarget"
_NEVER_READ = """Newline Comment EmptyLine TrailingWhitespace ParenthesizedWhitespace Comma Dot AssignEqual LeftParen
    RightParen LeftSquareBracket RightSquareBracket"""


def parse(document: Document) -> tuple[Tree, list[SourceError]]:
    """The tree of every segment that parses, and an error for each that does not."""
    tree, errors = Tree([], Scope(None)), []
    for segment in document.segments:
        try:
            tree.body += _parse_segment(document, segment, tree.scope)
        except SourceError as error:
            error.cell = segment.cell
            errors.append(error.with_traceback(None))
    return tree, errors


@cache
def skip_unused_work() -> None:
    """LibCST spends a quarter of its time on checking what its own parser made, and on trivia that we never read.

    This changes LibCST for the whole process, so it is only for a process that memlint owns.
    """
    import libcst

    for name in _SURELY_VALID.split():
        getattr(libcst, name).__post_init__ = _do_nothing
    for name in _NEVER_READ.split():
        getattr(libcst, name).__init__ = _do_nothing


def _do_nothing(node: object, **fields: object) -> None:
    pass


def is_surely_valid(document: Document) -> bool:
    """Python's own parser is eight times as fast, but knows no newer syntax. So only its yes counts."""
    try:
        refuse_depth(document.text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for segment in document.segments:
                ast.parse(document.text[segment.start : segment.end])
    except (SourceError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _parse_segment(document: Document, segment: Segment, scope: Scope) -> list[Statement]:
    # Importing LibCST takes a quarter of a second, which a run served from the cache does not pay.
    import libcst

    from memlint.source.lower_statements import StatementLowering

    text = document.text[segment.start : segment.end]
    if (stray := re.search("[\0\ud800-\udfff]", text)) is not None:
        _, line, column = document.position(segment.start + stray.start())
        cause = "a NUL byte, so it is not Python source" if stray[0] == "\0" else "half of a surrogate pair"
        raise SourceError("encoding", f"the file holds {cause}", line, column)
    refuse_depth(text)
    if segment.cell is not None:
        text = _runnable_cell(text)
    try:
        module: Any = _parse_module(text)
        body = module.body[0].body.body if text.startswith(_INDENTED_CELL) else module.body
        return StatementLowering(document.text, segment.start, scope).statements(body)
    except libcst.ParserSyntaxError as error:
        raise _syntax_error(text, error.message, error.raw_line, error.raw_column) from None
    except (libcst.CSTValidationError, SyntaxError) as error:
        raise SourceError("syntax", str(error)) from None
    except RecursionError:
        raise SourceError("limit", "too deep to check: blocks nest too far") from None


def _parse_module(text: str) -> object:
    import libcst

    try:
        return libcst.parse_module(text)
    except (libcst.CSTValidationError, TypeError):
        # LibCST rejects `return(a if b else c)` for want of a blank. Offsets come from the original text, so add one.
        spaced = _TIGHT_BRACKET.sub(lambda match: match[0] + " " * (match["tight"] is not None), text)
        return libcst.parse_module(spaced)


_INDENTED_CELL = "if 'indented cell':\n"


def _runnable_cell(text: str) -> str:
    """IPython runs a cell that is indented as a whole."""
    first = re.search(r"^([ \t]*)[^ \t\n#]", text, re.MULTILINE)
    return _INDENTED_CELL + text if first and first[1] else text


def _syntax_error(text: str, message: str, line: int, column: int) -> SourceError:
    lines = text.split("\n")
    line = min(line, len(lines))
    cause = re.sub(r"^\w+ error: | at byte range .*", "", message, flags=re.DOTALL).strip()
    cause = cause[:1].lower() + cause[1:]
    if _PYTHON_2.search(lines[line - 1]):
        cause = f"this looks like Python 2, which memlint does not read ({cause})"
    return SourceError("syntax", cause, line - text.startswith(_INDENTED_CELL), column + 1)
