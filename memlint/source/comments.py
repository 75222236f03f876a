"""Tells comments and strings from code, without parsing."""

from __future__ import annotations

import re

COMMENT_OR_STRING = re.compile(
    r"""\#[^\n]*
    |\"\"\"[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*\"\"\"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''
    |"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'""",
    re.VERBOSE | re.DOTALL,
)


def without_comments(text: str) -> str:
    return COMMENT_OR_STRING.sub(lambda match: "" if match[0][0] == "#" else match[0], text) if "#" in text else text
