"""Questions about the text as it is written, whether or not a run reaches it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from memlint.analysis.context import Site
from memlint.analysis.events import Trace
from memlint.analysis.project import Project
from memlint.knowledge import libraries
from memlint.source import nodes as n
from memlint.source.comments import COMMENT_OR_STRING, without_comments

_MOST_FILES_READ = 40
_CONSTRUCTORS = ("__init__", "setup", "__post_init__")


class Written:
    def __init__(self, project: Project, trace: Trace) -> None:
        self._project = project
        self._module = project.home
        self._trace = trace

    def calls_of(self, names: Collection[str]) -> list[n.Call]:
        """The file's calls of these library functions, under any alias."""
        home = self._module
        events = [call for name in names for call in self._trace.calls.get(name.rpartition(".")[2], ())]
        found = [each.node for each in events if each.name in names and each.context.frame.module is home]
        endings = {name.rpartition(".")[2] for name in names}
        if any(ending in home.document.text for ending in endings):
            aliases = {
                alias
                for scope in home.scopes
                for alias, target in scope.imports.items()
                if target.rpartition(".")[2] in endings
            }
            calls = [
                (scope, call) for scope in home.scopes for call in scope.calls if n.last_name(call) in endings | aliases
            ]
            found += [call for scope, call in calls if library_name(call.callee, scope) in names]
        return sorted((each for each in set(found) if isinstance(each, n.Call)), key=lambda each: each.start)

    def decorated_with(self, names: Collection[str]) -> Iterator[tuple[n.Function, n.Expression]]:
        for function in self._module.functions:
            for decorator in function.decorators:
                callee = decorator.callee if isinstance(decorator, n.Call) else decorator
                if library_name(callee, function.scope.parent) in names:
                    yield function, decorator

    def resets_attribute(self, name: str, apart_from: Site) -> bool:
        """Outside a constructor, the project assigns, empties or detaches an attribute of this name."""
        attribute = rf"\.{re.escape(name)}\b"
        pattern = (
            rf"{attribute}(?:\[[^\n]*\])?(?:\.(?:clear|pop|popleft|detach_|data|zero_)\b|\[:\] *=| *= *None)"
            rf"|\bdel .*{attribute}"
            rf"|{attribute}(?: *: [^\n=]+|(?: *, *[\w.]+)*\)?) *=(?!=)|etattr\(.*[\"']{re.escape(name)}[\"']"
        )
        statement = apart_from.module.statement_at(apart_from.node)
        classes = [each for each in apart_from.module.definitions_around(apart_from.node) if isinstance(each, n.Class)]
        family = [each.name.name for each in classes] or [""]
        family += [f"class {n.last_name(base)}" for each in classes for base in each.bases]
        paths = self._project.search(name, pattern)
        for path in paths[:_MOST_FILES_READ]:
            text = self._project.text(path)
            for match in re.finditer(pattern, text):
                is_own = path == apart_from.module.path and statement.start <= match.start() < statement.end
                is_of_stranger = text.endswith("self", 0, match.start()) and not any(each in text for each in family)
                is_copy = re.match(rf" *[\w.]+{attribute}(\.clone\(\))?\n", text[match.end() : match.end() + 200])
                if (
                    not (is_own or is_of_stranger or is_copy)
                    and _enclosing_function(text, match.start()) not in _CONSTRUCTORS
                ):
                    return True
        if len(paths) > _MOST_FILES_READ:
            self._project.reach_limit(f"only {_MOST_FILES_READ} files were searched for what resets `{name}`")
        return len(paths) > _MOST_FILES_READ

    def project_mentions(self, word: str, pattern: str) -> bool:
        return bool(self._project.search(word, pattern))

    def count_in_code(self, word: str) -> int:
        """Strings and doctests count, as they may be code; comments and other docstrings do not."""
        code = COMMENT_OR_STRING.sub(lambda match: "" if _is_prose(match[0]) else match[0], self._module.document.text)
        return len(re.findall(rf"\b{re.escape(word)}\b", code))

    def mentions(self, pattern: str, node: n.Node | None = None) -> bool:
        """Comments do not count, so that they never change a finding."""
        text = self._module.text(node) if node else self._module.document.text
        return re.search(pattern, text) is not None and re.search(pattern, without_comments(text)) is not None


def _is_prose(literal: str) -> bool:
    return literal.startswith("#") or (literal.startswith('"""') and ">>>" not in literal and "{" not in literal)


def library_name(node: n.Expression, scope: n.Scope | None) -> str | None:
    """The dotted name that imports alone give an expression."""
    first, dot, rest = (n.dotted_name(node) or "").partition(".")
    while scope is not None and first:
        if first in scope.imports:
            return libraries.canonical(scope.imports[first] + dot + rest)
        if first in scope.bound:
            return None
        if first == "Variable" and "torch.autograd." in scope.star_imports:
            return libraries.VARIABLE
        scope = scope.parent
    return None


def _enclosing_function(text: str, offset: int) -> str:
    start = text.rfind("def ", 0, offset)
    is_indented = text[text.rfind("\n", 0, offset) + 1] in " \t"
    return text[start + 4 : text.find("(", start)] if start >= 0 and is_indented else ""
