"""Tells unit tests, whose tiny models cost nothing, from scripts that test a model.

Research code has `test_net.py`, `def test(model, loader)` and assertions too. So a unit test is what only a test runner
would call.
"""

from __future__ import annotations

import re

from memlint.source import nodes as n

_COLLECTED_FILE = re.compile(r"test_\w+|\w+_tests?")
_TEST_BASE = re.compile(r"\w+Tests?(Base|Mixin)?|Test[A-Z]\w+")
_BUILT_IN_FIXTURES = frozenset(
    {"self", "benchmark", "capfd", "caplog", "capsys", "mocker", "monkeypatch", "request", "tmp_path", "tmpdir"}
)
_RUNNERS = ("pytest", "nose")
_COMMAND_LINES = ("argparse", "absl.app", "absl.flags", "click", "fire", "hydra", "typer")


def unit_test_code(file_stem: str, tree: n.Tree, text: str) -> frozenset[n.Function]:
    """The tests and fixtures of a file, and the functions that they alone lead to."""
    if "test" not in text and "Test" not in text:
        return frozenset()
    scopes = list(tree.scope.walk())
    functions = [each.definition for each in scopes if isinstance(each.definition, n.Function)]
    imports = [target for scope in scopes for target in scope.imports.values()]
    has_runner = any(each.startswith(_RUNNERS) for each in imports)
    is_collected = _COLLECTED_FILE.fullmatch(file_stem) is not None
    is_script = "__main__" in text or any(each.startswith(_COMMAND_LINES) for each in imports)
    mentioned = set().union(*(each.names | each.attributes for each in scopes))
    tests = [
        each
        for each in functions
        if _is_in_test_case(each)
        or _is_marked(each)
        or (is_collected and each.name.name not in mentioned and _is_plain_test(each, text, is_script, has_runner))
    ]
    script = _led_to([tree.scope], functions, apart_from=tests)
    return frozenset(_led_to([each.scope for each in tests], functions, apart_from=[]) - script).union(tests)


def _is_in_test_case(function: n.Function) -> bool:
    owner = function.owner
    if owner is None:
        return False
    bases = [n.last_name(each) for each in owner.bases]
    has_tests = "__init__" not in owner.scope.bound and any(each.startswith("test") for each in owner.scope.bound)
    return any(each.endswith("TestCase") or (has_tests and _TEST_BASE.fullmatch(each)) for each in bases)


def _is_marked(function: n.Function) -> bool:
    names = [n.dotted_name(each.callee if isinstance(each, n.Call) else each) or "" for each in function.decorators]
    return any(each.startswith(("pytest.", "mark.")) or each == "fixture" for each in names)


def _is_plain_test(function: n.Function, text: str, is_script: bool, has_runner: bool) -> bool:
    """pytest would collect it, and could call it."""
    owner, around = function.owner, function.scope.parent
    if owner is not None and (not owner.name.name.startswith("Test") or "__init__" in owner.scope.bound):
        return False
    if not function.name.name.startswith("test") or (owner is None and around is not None and around.parent):
        return False
    needed = {each.name for each in function.parameters if each.default is None and not each.star}
    if needed <= _BUILT_IN_FIXTURES or has_runner:
        return True
    # Its parameters are then fixtures from `conftest.py`.
    return not is_script and function.name.name != "test" and "assert" in text[function.start : function.end]


def _led_to(starts: list[n.Scope], functions: list[n.Function], apart_from: list[n.Function]) -> set[n.Function]:
    """The functions that these scopes name or hold, directly or not."""
    by_name: dict[str, list[n.Function]] = {}
    for function in set(functions).difference(apart_from):
        for name in {function.name.name, (function.owner or function).name.name}:
            by_name.setdefault(name, []).append(function)
    found: set[n.Function] = set()
    for scope in starts:
        named = [each for name in scope.names | scope.attributes for each in by_name.pop(name, ())]
        held = [each.definition for each in scope.walk() if scope.parent and isinstance(each.definition, n.Function)]
        for function in {*named, *held} - found:
            found.add(function)
            starts.append(function.scope)
    return found
