"""All rules, and the codes, prefixes and names that select them."""

from __future__ import annotations

import difflib
import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache

from memlint.rulekit import Rule


@cache
def all_rules() -> dict[str, Rule]:
    package = importlib.import_module("memlint.rules")
    names = [each.name for each in pkgutil.walk_packages(package.__path__, "memlint.rules.") if not each.ispkg]
    rules: list[Rule] = [importlib.import_module(name).check for name in names]
    return {each.code: each for each in sorted(rules, key=lambda each: each.code)}


def codes_for(selector: str) -> frozenset[str]:
    """Empty where the selector is unknown."""
    code, name = selector.strip().upper(), selector.strip().lower().replace("_", "-")
    if code == "ALL":
        return frozenset(all_rules())
    is_prefix = code.startswith("MEM")
    return frozenset(
        each.code for each in all_rules().values() if each.name == name or (is_prefix and each.code.startswith(code))
    )


def unknown_rule(selector: str) -> str:
    known = [*all_rules(), *(each.name for each in all_rules().values())]
    return f"unknown rule `{selector}`{suggestion(selector, known) or '; `memlint rule` lists them'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(word.lower()[:100], spellings, n=1, cutoff=0.5)
    return f"; did you mean `{spellings[nearest[0]]}`?" if nearest else ""
