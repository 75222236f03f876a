"""Comments that hide findings."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass, field

from memlint.analysis.module import Module
from memlint.engine import catalogue
from memlint.source import nodes as n
from memlint.source.comments import COMMENT_OR_STRING

DIRECTIVE = re.compile(r"#\s*memlint\s*:\s*(?P<verb>[\w-]*)(?:\s*\[(?P<rules>[^\]#]*)(?P<closed>\])?)?", re.IGNORECASE)
_CODE = re.compile(r"MEM-?\d+", re.IGNORECASE)
_NOQA = re.compile(r"#\s*noqa\s*:\s*((?:[A-Za-z]+\d+[,\s]*)+)", re.IGNORECASE)


@dataclass
class Suppressions:
    module: Module
    in_file: set[str] = field(default_factory=set)
    by_offset: list[tuple[int, frozenset[str]]] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)

    def hide(self, code: str, node: n.Node) -> bool:
        if code in self.in_file or not self.by_offset:
            return code in self.in_file
        start, end = suppressible_span(self.module, node)
        return any(start <= offset <= end and code in codes for offset, codes in self.by_offset)


def suppressible_span(module: Module, node: n.Node) -> tuple[int, int]:
    """The lines of a simple statement, or of the header of a compound one."""
    statement = module.statement_at(node)
    end = statement.header_end if isinstance(statement, n.Compound) else statement.end
    return module.document.line_start(statement.start), module.document.line_end(end)


def _may_have_suppressions(text: str) -> bool:
    return "memlint" in (lower := text.lower()) or ("noqa" in lower and re.search(r"mem\d", lower) is not None)


def read_suppressions(module: Module) -> Suppressions:
    found, text = Suppressions(module), module.document.text
    if not _may_have_suppressions(text):
        return found
    for comment in COMMENT_OR_STRING.finditer(text):
        if comment[0].startswith("#"):
            for directive in DIRECTIVE.finditer(comment[0]):
                _read_directive(found, directive, comment.start())
            for noqa in _NOQA.finditer(comment[0]):
                ours = [each for each in re.findall(r"[A-Za-z]+\d+", noqa[1]) if each.upper().startswith("MEM")]
                found.by_offset.append((comment.start(), _codes(found, ours, comment.start())))
    return found


def _read_directive(found: Suppressions, directive: re.Match[str], offset: int) -> None:
    verb, rules = directive["verb"].lower(), directive["rules"]
    if verb not in ("ignore", "ignore-file"):
        if rules is not None or verb.startswith(("ign", "disable", "skip", "off", "noqa")):
            found.problems.append((offset, f"unknown comment `memlint: {verb}`; use `ignore` or `ignore-file`"))
        return
    if rules is not None and not (directive["closed"] and rules.strip()):
        found.problems.append((offset, "this comment hides nothing: name rules between `[` and `]`"))
        return
    if rules is None and (meant := _meant_rules(directive.string[directive.end() :].partition("#")[0])):
        found.problems.append((offset, f"this comment hides nothing: write `# memlint: {verb}[{', '.join(meant)}]`"))
        return
    codes = _codes(found, ["ALL"] if rules is None else rules.replace(",", " ").split(), offset)
    if verb == "ignore-file":
        found.in_file |= codes
    else:
        found.by_offset.append((offset, codes))


def _meant_rules(rest: str) -> list[str]:
    """What follows a bare `ignore` is a reason, unless it names rules: then hiding all of them was not the wish."""
    words = re.findall(r"\w[\w-]*", rest)
    names = [each.name for each in catalogue.all_rules().values()]
    meant = [each for each in words if _CODE.fullmatch(each) or each.lower().replace("_", "-") in names]
    misspelt = difflib.get_close_matches(words[0].lower()[:100], names, n=1, cutoff=0.85) if words else []
    return meant or misspelt or ["RULE"] * (rest.lstrip().startswith("=") or rest.startswith("("))


def _codes(found: Suppressions, selectors: list[str], offset: int) -> frozenset[str]:
    found.problems += [(offset, catalogue.unknown_rule(each)) for each in selectors if not catalogue.codes_for(each)]
    return frozenset().union(*map(catalogue.codes_for, selectors))
