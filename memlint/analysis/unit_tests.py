"""Tells unit tests, whose tiny models cost nothing, from scripts that test a model.

Research code has `test_net.py`, `def test(model, loader)` and assertions too. So a unit test is what only a test runner
would call.
"""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import PurePath

from memlint.source import nodes as n
from memlint.source.comments import COMMENT_OR_STRING

TEST_FILE = re.compile(r"test[-_].+|.+_tests?|tests|conftest")
_TEST_CLASS = re.compile(r"Test[A-Z_]\w*|\w+Tests?")
_MADE_UP = frozenset({"rand", "randn", "randint"})
_SET_UP = re.compile(r"(setup|teardown)_(module|function)")
_COMMAND_LINE = re.compile(r"(argparse|absl\.(app|flags)|click|fire|hydra|typer)\b(?!\.testing)")


def unit_test_code(path: PurePath, tree: n.Tree, text: str) -> frozenset[n.Function]:
    """The tests and fixtures of a file, and the functions that they alone lead to."""
    if "test" not in text and "Test" not in text:
        return frozenset()
    file = _File(path, tree, COMMENT_OR_STRING.sub(_blank_unless_main, text))
    tests = [each for each in file.functions if file.is_test(each)]
    script = _led_to([tree.scope], file.functions, apart_from=tests)
    return frozenset(_led_to([each.scope for each in tests], file.functions, apart_from=[]) - script).union(tests)


def _blank_unless_main(literal: re.Match[str]) -> str:
    """A word in a comment or a string says nothing."""
    return literal[0] if literal[0][1:-1] == "__main__" else " " * len(literal[0])


class _File:
    def __init__(self, path: PurePath, tree: n.Tree, text: str) -> None:
        self._tree, self._text = tree, text
        scopes = list(tree.scope.walk())
        self.functions = [each.definition for each in scopes if isinstance(each.definition, n.Function)]
        imports = [target for scope in scopes for target in scope.imports.values()]
        self._has_runner = any(each.partition(".")[0] in ("pytest", "nose") for each in imports)
        self._is_collected = TEST_FILE.fullmatch(path.stem) is not None
        self._is_in_suite = "tests" in path.parts[-3:-1]
        may_be_started = not self._has_runner and (not self._is_in_suite or "__main__" in text)
        self._has_command_line = may_be_started and any(map(_COMMAND_LINE.match, imports))
        self._mentioned = set().union(*(each.names | each.attributes for each in scopes))
        self._test_cases: set[str] = set()
        for definition in (each.definition for each in scopes):
            if isinstance(definition, n.Class) and self._is_test_case(definition):
                self._test_cases.add(definition.name.name)

    def is_test(self, function: n.Function) -> bool:
        decorators = [n.dotted_name(each.callee if isinstance(each, n.Call) else each) for each in function.decorators]
        if any(each and (each.startswith(("pytest.", "mark.")) or each == "fixture") for each in decorators):
            return True
        if function.owner is not None:
            return function.owner.name.name in self._test_cases
        name = function.name.name
        if function.scope.parent is not self._tree.scope or self._has_command_line:
            return False
        if function in self._self_contained and (
            self._has_runner or self._is_collected or len(self._self_contained) > 1 or _makes_up_data(function)
        ):
            return True  # a suite, also where it can be run as a script
        is_script = not self._is_in_suite or "__main__" in self._text or name in self._tree.scope.names
        if (
            not self._is_collected
            or (name in self._mentioned and is_script)
            or not (name.startswith("test") or _SET_UP.fullmatch(name))
        ):
            return False
        # Its parameters can only be fixtures.
        checks_something = self._is_in_suite or "assert" in self._text
        return (
            not _needs_arguments(function)
            or self._has_runner
            or ("__main__" not in self._text and checks_something and name != "test")
        )

    @cached_property
    def _self_contained(self) -> list[n.Function]:
        named = [each for each in self.functions if each.name.name.startswith("test_") and not _needs_arguments(each)]
        return [each for each in named if "assert" in self._text[each.start : each.end]]

    def _is_test_case(self, definition: n.Class) -> bool:
        bases, members = [n.last_name(each) for each in definition.bases], definition.scope.bound
        if any(each.endswith("TestCase") or each in self._test_cases for each in bases):
            return True
        if "__init__" in members or "forward" in members or not any(each.startswith("test") for each in members):
            return False
        is_named = any(map(_TEST_CLASS.fullmatch, (definition.name.name, *bases)))
        is_collected = (self._is_collected or self._has_runner) and definition.name.name not in self._mentioned
        return (is_named and is_collected) or "self.assert" in self._text[definition.start : definition.end]


def _makes_up_data(function: n.Function) -> bool:
    return not function.scope.attributes.isdisjoint(_MADE_UP)


def _needs_arguments(function: n.Function) -> bool:
    return any(each.default is None and not each.star for each in function.parameters)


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
