"""A finding's identity, which survives moved lines, reformatting and reworded messages.

Stored baselines depend on it: a change here needs a new baseline version and a migration.
"""

from __future__ import annotations

import hashlib
import re

from memlint.analysis.module import Module
from memlint.source import nodes as n
from memlint.source.comments import without_comments

_LAYOUT = re.compile(r"""[\s\\(),;"']""")
"""What formatters add, remove or exchange."""


def statement_identity(module: Module, node: n.Node) -> str:
    statement = module.statement_at(node)
    end = statement.header_end if isinstance(statement, n.Compound) else statement.end
    code_only = without_comments(module.document.text[statement.start : end])
    tokens = re.sub(r"(?<=\d)\.0*(?!\d)|(?<![\w.])0(?=\.\d)", "", _LAYOUT.sub("", code_only).lower())
    function = ".".join(each.name.name for each in module.definitions_around(node))
    return f"{function}\n{tokens}"


def fingerprint(path_in_project: str, code: str, statement: str) -> str:
    return hashlib.sha256(f"{path_in_project}\n{code}\n{statement}".encode(errors="replace")).hexdigest()[:20]
