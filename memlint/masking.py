"""Masks tokens and keys in text that memlint did not write: command lines, exceptions and a script's output."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import pairwise

_MASK = "***"
_SECRET_NAME = (
    r"(?:(?:api|access|auth|hub|hf|secret|private|wandb|account|license)[_.-]?(?:key|token)|password|passwd|secret)"
)
_SECRET_FLAG = rf"--?(?:[\w.-]{{0,40}}{_SECRET_NAME}|token|key|pwd)"
"""`--pad-token` and `--label-key` are no secrets, so a bare `token` or `key` counts only as the whole flag."""
_PATTERNS = [
    re.compile(each, re.IGNORECASE)
    for each in (
        rf"""((?<![\w-]){_SECRET_FLAG}["']?(?:=|,? {{1,4}})["']?)(?!-)[^\s"',\]]+""",
        rf"""({_SECRET_NAME}["']? ?(?:=|: ?(?=["'])) ?["']?)[^\s"',&)}}]+""",
        r"""((?:token|key)["']? ?[=:]? ?["']?)(?=[\w-]{0,200}\d)[a-z\d][a-z\d-]{23,}""",
        r"""([?&](?:token|key|sig|[\w-]{0,20}(?:signature|credential|-token))=)[^\s&"']+""",
        r"(\b(?:Bearer|Basic) )[\w.~+/=-]{16,}",
        r"(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)",
        r"()\b(?:hf_(?-i:[A-Za-z\d]{20,})|(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|wandb_v1_)[\w-]{16,})",
        r"()\b(?-i:A[KS]IA[A-Z\d]{16}|AIza[\w-]{35}|eyJ[\w-]{10,2000}\.[\w-]{10,}\.[\w-]+)",
    )
]
_SHORTEST_SECRET = 8


def masked(text: str, arguments: Sequence[str] = ()) -> str:
    """What the environment or the script's `arguments` name as secret is masked wherever it stands."""
    known = [value for name, value in os.environ.items() if re.search(r"(TOKEN|KEY|SECRET|PASSWORD)$", name.upper())]
    words = [part for each in arguments for part in each.split("=", 1)]
    known += [value for flag, value in pairwise(words) if re.fullmatch(_SECRET_FLAG, flag, re.I)]
    for value in sorted(known, key=len, reverse=True):
        text = text.replace(value, _MASK) if len(value) >= _SHORTEST_SECRET else text
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{_MASK}", text)
    return text
