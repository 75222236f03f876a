"""Runs a function again through the places in the project that call it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from memlint.analysis.context import Grad, Root
from memlint.analysis.interpreter import roots
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.module import Module, Place
from memlint.analysis.project import Project
from memlint.analysis.values import Instance
from memlint.knowledge import hints, libraries
from memlint.source import nodes as n
from memlint.source.comments import without_comments

MOST_CALLER_FILES = 6
_MOST_CALLERS = 6
_MOST_NAMESAKES = 5
_FUNCTION_GAP = re.compile(r"\n[ \t]*\n(?=[ \t]*(?:@|def ))")
_NEVER_SEARCHED = frozenset({"forward", "main", "<lambda>"})


class Callers:
    def __init__(self, m: Machine) -> None:
        self._m = m
        self._asked: set[Root] = set()
        self._runs: dict[tuple[n.Scope, Instance | None], tuple[Root | None, frozenset[n.Function]]] = {}

    def is_new(self, root: Root) -> bool:
        assert root.function is not None
        name = root.function.name.name
        return root not in self._asked and name not in _NEVER_SEARCHED and not hints.is_special_method(name)

    def replace(self, doubtful: list[Root]) -> None:
        """Let the runs through their callers stand in for these roots, where there are any."""
        m = self._m
        self._asked.update(doubtful)
        for root in doubtful:
            assert root.function is not None
            if root.function not in m.homes_of_wanted:
                m.wanted.setdefault(root.function.name.name, []).append(root.function)
                m.homes_of_wanted[root.function] = root.module
        for root in doubtful:
            self._replace(root)

    def _replace(self, root: Root) -> None:
        m, function = self._m, root.function
        assert function is not None
        scopes, is_complete = self._mentioning(root, function)
        if not is_complete:
            self._reach_limit(root, "only some callers of a function were followed")
        may_turn_grad_off = False
        for module, scope in scopes:
            run = self._run(root, module, scope)
            if run is None or run not in m.trace.reached.get(function, ()):
                may_turn_grad_off = may_turn_grad_off or _may_call_without_grad(module, scope)
            elif run.is_guess and (not is_complete or self._has_many_namesakes(root, function)):
                run.callers_unknown = True
        if any(each is not root and each.counts for each in m.trace.reached.get(function, ())):
            root.counts = False
        elif (may_turn_grad_off or not is_complete) and not self._trains(root):
            root.callers_unknown = True

    def _has_many_namesakes(self, root: Root, function: n.Function) -> bool:
        """A caller that is matched by name may then mean another class, and this one's may have grad off."""
        project, name = self._m.project, function.name.name
        is_common = len(project.search(f"def {name}(", rf"def {name}\(self")) > _MOST_NAMESAKES
        return is_common and any(_switches_grad(project.text(each)) for each in self._files_mentioning(root))

    def run_users(self, definition: n.Class | n.Function) -> None:
        """Run the code in other files that names it, to see what it is handed to."""
        m, name = self._m, definition.name.name
        paths = [each for each in m.project.search(name, r"DataLoader") if each != m.project.home.path]
        for module in filter(None, map(m.project.module, paths[:MOST_CALLER_FILES])):
            for scope in [each for each in module.scopes if each.mentions(name)][:_MOST_CALLERS]:
                self._run_scope(module, scope, None)

    def settle_guesses(self) -> None:
        """A caller that was matched by the method's name alone cannot outweigh one that turns grad off."""
        m = self._m
        calls = [each for each in m.trace.followed if each.followed in m.homes_of_wanted and each.context.root.counts]
        guarded = {each.followed for each in calls if each.context.grad is not Grad.ON}
        for call in calls:
            if call.followed in guarded and call.context.root.is_guess:
                call.context.root.callers_unknown = True

    def doubt_if_called_as_object(self, root: Root) -> bool:
        """No name leads to the callers of `__call__`, so any user of its class that switches grad may be one."""
        function = root.function
        if function is None or function.owner is None or function.name.name != "__call__" or root in self._asked:
            return False
        self._asked.add(root)
        project, name = self._m.project, function.owner.name.name
        users = project.search(name, rf"(?<!class )\b{name}\b")
        root.callers_unknown = not self._trains(root) and any(_switches_grad(project.text(each)) for each in users)
        return root.callers_unknown

    def give_up_on(self, root: Root) -> None:
        assert root.function is not None
        texts, name = map(self._m.project.text, self._files_mentioning(root)), root.function.name.name
        if not self._trains(root) and any(_switches_grad(each) or _calls_without_grad(each, name) for each in texts):
            root.callers_unknown = True
            self._reach_limit(root, "the more distant callers of a function were not followed")

    def _reach_limit(self, root: Root, consequence: str) -> None:
        is_own = root.function is not None and root.module is self._m.project.home
        self._m.project.reach_limit(
            consequence, Place(root.function, root.module) if root.function and is_own else None
        )

    def _trains(self, root: Root) -> bool:
        """Then its callers leave grad on."""
        return any(each.context.root is root for each in self._m.trace.backwards)

    def _files_mentioning(self, root: Root) -> list[Path]:
        """Those that are most likely to mean this very function come first."""
        project, function, own = self._m.project, root.function, root.module.path
        assert function is not None
        name = function.name.name
        if function.owner is None and function.scope.parent is not root.module.tree.scope:
            return [own]
        pattern = rf"\.{re.escape(name)}\b" if function.owner else rf"{re.escape(name)}\b(?<!def {re.escape(name)})"
        paths = [
            each for each in project.search(name, pattern) if "tests" not in each.relative_to(project.root).parts[:-1]
        ]
        if function.owner is None:
            return [each for each in paths if each == own or _may_import(project, each, own, name)]
        owner = function.owner.name.name
        return sorted(paths, key=lambda each: owner not in project.text(each))

    def _mentioning(self, root: Root, function: n.Function) -> tuple[list[tuple[Module, n.Scope]], bool]:
        """The scopes to run, and whether all that are left out leave grad on."""
        project, paths = self._m.project, self._files_mentioning(root)
        modules = filter(None, map(project.module, paths[:MOST_CALLER_FILES]))
        found = [(module, scope) for module in modules for scope in _scopes_mentioning(module, function)]
        found = [(module, scope) for module, scope in found if scope.definition not in module.unit_test_code]
        found.sort(key=lambda each: not _may_call_without_grad(*each))
        name = function.name.name
        unread = [each for rank, each in enumerate(paths) if rank >= MOST_CALLER_FILES or project.module(each) is None]
        is_rest_harmless = not any(_calls_without_grad(project.text(each), name) for each in unread)
        is_rest_harmless = is_rest_harmless and not any(_may_call_without_grad(*each) for each in found[_MOST_CALLERS:])
        return found[:_MOST_CALLERS], is_rest_harmless

    def _run(self, wanted: Root, module: Module, scope: n.Scope) -> Root | None:
        m = self._m
        receiver = wanted.frame.receiver if wanted.frame else None
        caller = scope.definition
        owner = caller.owner if isinstance(caller, n.Function) else None
        is_inherited = isinstance(receiver, Instance) and any(each.definition is owner for each in receiver.of.lineage)
        instance = receiver if is_inherited and isinstance(receiver, Instance) else None
        run, known = self._runs.get((scope, instance), (None, frozenset()))
        if wanted.function not in known:
            run = self._run_scope(module, scope, instance)
            self._runs[scope, instance] = run, frozenset(m.homes_of_wanted)
        return run

    def _run_scope(self, module: Module, scope: n.Scope, receiver: Instance | None) -> Root | None:
        if not isinstance(scope.definition, n.Function):
            return roots.run_module(self._m, module)
        closure = roots.closure_in(self._m, module, scope.definition, receiver)
        return roots.run_function(self._m, closure) if closure else None


def _scopes_mentioning(module: Module, function: n.Function) -> Iterator[n.Scope]:
    name = function.name.name
    aliases = {alias for each in module.scopes for alias, target in each.imports.items() if target.endswith(f".{name}")}
    for scope in module.scopes:
        is_mentioned = name in scope.attributes or (
            function.owner is None and not scope.names.isdisjoint({name, *aliases})
        )
        if is_mentioned and scope is not function.scope and not isinstance(scope.definition, n.Class):
            yield scope


def _may_import(project: Project, importer: Path, path: Path, name: str) -> bool:
    text = project.text(importer)
    is_named = re.search(rf"\b({'|'.join(map(re.escape, project.import_names(path)))})\b|from \.+ import", text)
    return is_named is not None and (f"def {name}(" not in text or f".{name}" in text)


def _may_call_without_grad(module: Module, scope: n.Scope) -> bool:
    """It switches grad, is a forward and so runs in any mode, or its own file may call it without grad."""
    if scope.definition is None:
        return _switches_grad(module.document.text)
    name, body = scope.definition.name.name, module.tree.scope
    is_run_by_script = name in body.names and not body.attributes.isdisjoint(libraries.GRAD_SWITCH_WORDS)
    return name.startswith("forward") or is_run_by_script or _switches_grad(module.text(scope.definition))


def _calls_without_grad(text: str, name: str) -> bool:
    """As far as the text shows: some function mentions both the name and a grad switch, or is a forward."""
    functions = [each for each in _FUNCTION_GAP.split(text) if f"{name}(" in each]
    return any("def forward" in each or _switches_grad(each) for each in functions)


def _switches_grad(text: str) -> bool:
    return any(word in text and word in without_comments(text) for word in libraries.GRAD_SWITCH_WORDS)
