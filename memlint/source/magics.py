"""IPython's syntax to plain Python of the same length, with everything in its place."""

from __future__ import annotations

import re

from memlint.source.comments import COMMENT_OR_STRING

_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "mprun", "lprun"})
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(?P<name>\w+|!)(?P<arguments>.*)")
_WRITTEN_SCRIPT = re.compile(r"""\s(?:"(?P<double>[^"]+\.py)"|'(?P<single>[^']+\.py)'|(?P<bare>\S+\.py))\s*$""")
_AUTOMAGICS = """aimport alias autoawait autocall automagic autoreload bookmark cat cd colors conda config cp debug edit
    env gui hist history less ll load load_ext loadpy logstart ls mamba man matplotlib memit micromamba mkdir more mv
    pdb pdef pdoc pfile pinfo pinfo2 pip popd precision prun psearch psource pushd pycat pylab recall reload_ext rerun
    reset reset_selective rm rmdir run save sc set_env store sx system tensorboard tensorflow_version timeit unalias
    unload_ext unzip uv watermark wget who who_ls whos xdel xmode"""
_ARGUMENT = r"""(?!(?:if|in|is|not|and|or)\b)(?:[\w~"'$]|/(?![/ ]*=)|\.[./\s]|-[-\w])"""
"""What follows the name of a magic that is written without `%`, and does not follow a variable."""
_TIMED_STATEMENT = re.compile(r"%time[ \t]+(?=[\w(\[])|time[ \t]+(?!(?:if|in|is|not|and|or)\b)(?=\w)")
_ESCAPE = re.compile(
    rf"""(?P<assignment>[\w.,\[\]() \t]+=[ \t]*)?[!%]
    |\?|[\w.*]+\?\??[ \t]*$
    |(?:{"|".join(_AUTOMAGICS.split())})[ \t]+{_ARGUMENT}""",
    re.VERBOSE,
)
_FIRST_PROMPT = re.compile(r"[ \t]*(?:>>>|In \[\d+\]:)")
_PROMPT = re.compile(r"^[ \t]*(?:>>>|In \[\d+\]:|\.{3,}:|\.\.\.(?!\S))[ \t]?", re.MULTILINE)
_LINE_OR_LITERAL = re.compile(COMMENT_OR_STRING.pattern + r"|\\\n|[()\[\]{}\n]", COMMENT_OR_STRING.flags)


def written_script(source: str) -> str | None:
    """The Python file that a `%%writefile` cell holds."""
    magic = _CELL_MAGIC.match(source)
    script = magic and magic["name"] in ("writefile", "file") and _WRITTEN_SCRIPT.search(magic["arguments"])
    return script["double"] or script["single"] or script["bare"] if script else None


def appends(source: str) -> bool:
    magic = _CELL_MAGIC.match(source)
    return magic is not None and not {"-a", "--append"}.isdisjoint(magic["arguments"].split())


def without_magics(source: str) -> str:
    magic = _CELL_MAGIC.match(source)
    if magic and written_script(source):
        return blank(magic[0]) + source[magic.end() :]
    if magic and magic["name"] not in _PYTHON_CELL_MAGICS:
        return blank(source)
    pieces, at = [], 0
    while at < len(source):
        line = source[at : source.index("\n", at)]
        if _FIRST_PROMPT.match(line):
            # A form feed starts the count of indentation afresh.
            source = source[:at] + _PROMPT.sub(lambda prompt: "\f".rjust(len(prompt[0])), source[at:])
            continue
        code = line.lstrip(" \t\f")
        start = at + len(line) - len(code)
        pieces.append(source[at:start])
        if timed := _TIMED_STATEMENT.match(code):
            pieces.append("0;".ljust(timed.end()))
            start += timed.end()
        elif escape := _ESCAPE.match(code):
            kept = escape["assignment"] or ""
            at = _end_of_escape(source, start)
            pieces.append(kept + "0" + blank(source[start + len(kept) + 1 : at]))
            continue
        at = _end_of_statement(source, start)
        pieces.append(source[start:at])
    return "".join(pieces)


def _end_of_escape(source: str, start: int) -> int:
    end = source.index("\n", start)
    while source[end - 1] == "\\" and end + 1 < len(source):
        end = source.index("\n", end + 1)
    return end + 1


def _end_of_statement(source: str, start: int) -> int:
    """A `%` that begins a continuation line is an operator, so lines are read in logical units."""
    depth = 0
    for token in _LINE_OR_LITERAL.finditer(source, start):
        if token[0] == "\n" and depth <= 0:
            return token.end()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    return len(source)


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
