"""Runs a function again through the places in the project that call it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from memlint.analysis import hints
from memlint.analysis.context import Grad, Root
from memlint.analysis.events import Call
from memlint.analysis.index.records import WORD, FileRecord
from memlint.analysis.interpreter import roots
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.module import Module, Place
from memlint.analysis.values import Instance
from memlint.models import torch_names
from memlint.source import nodes as n

MOST_CALLER_FILES = 6
_MOST_CALLERS = 6
_MOST_NAMESAKES = 5
_NEVER_SEARCHED = frozenset({"forward", "main", "<lambda>"})


class Callers:
    def __init__(self, m: Machine) -> None:
        self._m, self._index = m, m.project.index
        self._asked: set[Root] = set()
        self._runs: dict[tuple[n.Scope, Instance | None], tuple[Root | None, frozenset[n.Function]]] = {}

    def is_new(self, root: Root) -> bool:
        assert root.function is not None
        name = root.function.name.name
        return root not in self._asked and name not in _NEVER_SEARCHED and not hints.is_special_method(name)

    def stands_firm(self, root: Root) -> bool:
        """No caller of its own was found that could matter, so more paths to the same line would settle nothing."""
        return root in self._asked and root.counts and not (root.callers_unknown or root.is_guess)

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
        may_turn_grad_off = self._is_looked_up_without_grad(function)
        for module, scope in scopes:
            run = self._run(root, module, scope)
            if run is None or run not in m.trace.reached.get(function, ()):
                is_switched = _may_call_without_grad(module, scope) or self._is_run_without_grad(module, scope)
                may_turn_grad_off |= is_switched and not self._are_calls_harmless(run, scope, function)
            elif run.is_guess and (not is_complete or self._has_many_namesakes(root, function)):
                run.callers_unknown = not self._trains(run)
        may_turn_grad_off |= function in m.called_back_in_any_mode
        # An earlier run of the function by itself is no caller, and followed fewer calls than this one.
        if any(each.counts and each.function is not function for each in m.trace.reached.get(function, ())):
            root.counts = is_complete and not may_turn_grad_off and self._alone_reaches_an_override(root)
            self._run_what_callers_skip(root)
        elif (may_turn_grad_off or not is_complete) and not self._trains(root):
            root.callers_unknown = True

    def _alone_reaches_an_override(self, root: Root) -> bool:
        """A base class's method is called with grad on, but in view only on objects of its other subclasses."""
        m, function = self._m, root.function
        assert function is not None
        calls = (each for each in m.trace.followed if each.followed is function and each.context.root.counts)
        overrides = (each for each in m.homes_of_wanted if each.owner not in (None, function.owner))
        runs = (m.trace.reached.get(each, ()) for each in overrides if function.owner is not None)
        is_alone = any([each for each in some if each.counts] == [root] for some in runs)
        return is_alone and all(each.context.grad is Grad.ON for each in calls)

    def _run_what_callers_skip(self, replaced: Root) -> None:
        """`fit` may validate only if it is given data for that, as no caller in view does."""
        m = self._m
        for function, runs in list(m.trace.reached.items()) if self._trains(replaced) else ():
            is_skipped = replaced in runs and not any(each.counts for each in runs)
            is_own = is_skipped and m.trace.frames[function][0].module is m.project.home
            is_evaluation = is_own and hints.suggests(function.name.name, hints.EVALUATION)
            if is_evaluation and (closure := roots.closure_of(m, function)) is not None:
                roots.run_function(m, closure)

    def _is_looked_up_without_grad(self, function: n.Function) -> bool:
        """A decorator may put it into a table, and a function that switches grad uses that table."""
        index = self._index
        tables = (table for each in function.decorators for table in index.tables_filled_by(n.last_name(each)))
        users = (
            (table, scope)
            for table in tables
            for path in index.mentioning(table)
            for scope in index.record(path).scopes
        )
        return any(scope.mentions(table) and scope.mentions(*torch_names.GRAD_SWITCH_WORDS) for table, scope in users)

    def _are_calls_harmless(self, run: Root | None, scope: n.Scope, function: n.Function) -> bool:
        """Each call of that name in the scope was seen to go to another definition, or to have grad on for sure."""
        trace, name = self._m.trace, function.name.name
        calls = [*trace.inside(run, trace.followed), *trace.named_inside(run, name)] if run else []
        resolved = {each.node for each in calls if (each.followed or each.skipped) not in (None, function)}
        resolved -= {each.node for each in calls if each.context.grad is not Grad.ON and _calls_sibling(each, function)}
        resolved |= {each.node for each in calls if scope.definition is None and each.context.grad is Grad.ON}
        written = [each for each in scope.calls if n.last_name(each) == name]
        if not written and run is not None and scope.definition is None:
            return self._is_handed_to_a_library(run, function)
        return bool(written) and resolved.issuperset(written)

    def _is_handed_to_a_library(self, run: Root, function: n.Function) -> bool:
        """With grad on, as in `fire.Fire(main)` and `dataset.map(embed)`."""
        trace = self._m.trace
        calls = (each for each in trace.named_inside(run, *trace.calls) if not each.skipped)
        takers = [call for call in calls if any(each.node is function for each in call.values)]
        return bool(takers) and all(each.context.grad is Grad.ON for each in takers)

    def _is_run_without_grad(self, module: Module, scope: n.Scope) -> bool:
        """It is a top-level function, and another file may call it so."""
        function = scope.definition
        if not isinstance(function, n.Function) or scope.parent is not module.tree.scope:
            return False
        paths = self._files_mentioning(Root(module, function))
        return any(self._index.may_call_without_grad(each, function.name.name) for each in paths)

    def _has_many_namesakes(self, root: Root, function: n.Function) -> bool:
        """A caller that is matched by name may then mean another class, and this one's may have grad off."""
        defining = {path for path, each in self._index.definitions(function.name.name) if each.owner}
        return len(defining) > _MOST_NAMESAKES and any(map(self._index.switches_grad, self._files_mentioning(root)))

    def run_importers(self, function: n.Function) -> None:
        """For a function that its own file calls: other files may call it in other ways."""
        m, home = self._m, self._m.project.home
        m.homes_of_wanted.setdefault(function, home)
        scopes, _ = self._mentioning(stand_in := Root(home, function), function)
        for module, scope in scopes:
            if module is not home:
                self._run(stand_in, module, scope)

    def run_users(self, definition: n.Class | n.Function) -> None:
        """Run the code in other files that names it, to see what it is handed to."""
        m, name = self._m, definition.name.name
        paths = self._index.files(name, lambda record: record.mentions(name) and record.mentions("DataLoader"))
        others = (each for each in paths if each != m.project.home.path and not _is_test(m, each))
        for module in filter(None, map(m.project.module, islice(others, MOST_CALLER_FILES))):
            for scope in module.scopes_by_word.get(name, [])[:_MOST_CALLERS]:
                self._run_scope(module, scope, None)

    def run_savers(self, file_name: str) -> None:
        """Run the code in other files that may write a file of this name."""
        m, words = self._m, WORD.findall(file_name)
        paths = self._index.files(max(words, key=len), lambda record: record.calls("torch.save")) if words else ()
        others = islice((each for each in paths if each != m.project.home.path), MOST_CALLER_FILES)
        for module in filter(None, map(m.project.module, others)):
            for scope in dict.fromkeys(scope for scope, _ in module.calls_by_name.get("save", [])[:_MOST_CALLERS]):
                self._run_scope(module, scope, None)

    def replace_by_users(self, method: n.Function) -> None:
        """For a method that runs when its class or object is called. It counts alone unless every user reaches it."""
        m, home = self._m, self._m.project.home
        assert method.owner is not None
        name, stems = method.owner.name.name, m.project.import_names(home.path)
        paths = [each for each in self._index.mentioning(name) if each != home.path and not _is_test(m, each)]
        paths = [each for each in paths if _may_import(self._index.record(each), stems, name)]
        modules = filter(None, map(m.project.module, paths[:MOST_CALLER_FILES]))
        users = [(module, scope) for module in modules for scope in module.scopes_by_word.get(name, [])]
        if not paths:
            return
        m.homes_of_wanted.setdefault(method, home)
        runs = [self._run_scope(module, scope, None) for module, scope in users[:_MOST_CALLERS]]
        reaching = m.trace.reached.get(method, [])
        alone = [each for each in reaching if each.function is method]
        if runs and len(paths) <= MOST_CALLER_FILES and len(runs) == len(users) and set(runs) <= set(reaching):
            for root in alone:
                root.counts = False
        elif not alone and method.name.name == "forward" and (closure := roots.closure_of(m, method)) is not None:
            roots.run_function(m, closure)

    def settle_guesses(self) -> None:
        """A caller that was matched by the method's name alone cannot outweigh one that turns grad off."""
        m = self._m
        calls = [each for each in m.trace.followed if each.followed in m.homes_of_wanted and each.context.root.counts]
        guarded = {each.followed for each in calls if each.context.grad is not Grad.ON}
        for call in calls:
            if call.followed in guarded and call.context.root.is_guess and not self._trains(call.context.root):
                call.context.root.callers_unknown = True

    def doubt_if_called_as_object(self, root: Root) -> bool:
        """No name leads to the callers of `__call__`, so any user of its class that switches grad may be one."""
        function = root.function
        if function is None or function.owner is None or function.name.name != "__call__" or root in self._asked:
            return False
        self._asked.add(root)
        users = self._index.mentioning(function.owner.name.name)
        root.callers_unknown = not self._trains(root) and any(map(self._index.switches_grad, users))
        return root.callers_unknown

    def give_up_on(self, root: Root) -> None:
        assert root.function is not None
        index, name, paths = self._index, root.function.name.name, self._files_mentioning(root)
        if not self._trains(root) and any(
            index.switches_grad(each) or index.may_call_without_grad(each, name) for each in paths
        ):
            root.callers_unknown = True
            self._reach_limit(root, "the more distant callers of a function were not followed")

    def _reach_limit(self, root: Root, consequence: str) -> None:
        is_own = root.function is not None and root.module is self._m.project.home
        self._m.project.reach_limit(
            consequence, Place(root.function, root.module) if root.function and is_own else None
        )

    def _trains(self, root: Root) -> bool:
        """Then its callers leave grad on."""
        return bool(self._m.trace.inside(root, self._m.trace.backwards))

    def _files_mentioning(self, root: Root) -> list[Path]:
        """Those that are most likely to mean this very function come first."""
        project, function, own = self._m.project, root.function, root.module.path
        assert function is not None
        name = function.name.name
        if function.owner is None and function.scope.parent is not root.module.tree.scope:
            return [own]
        paths = [
            each
            for each in self._index.files(name, lambda record: _may_use(record, function))
            if not _is_test(self._m, each)
        ]
        if function.owner is None:
            stems = project.import_names(own)
            return [each for each in paths if each == own or _may_import(self._index.record(each), stems, name)]
        owner = function.owner.name.name
        return sorted(paths, key=lambda each: each != own and not self._index.record(each).mentions(owner))

    def _mentioning(self, root: Root, function: n.Function) -> tuple[list[tuple[Module, n.Scope]], bool]:
        """The scopes to run, and whether all that are left out leave grad on."""
        project, paths = self._m.project, self._files_mentioning(root)
        modules = filter(None, map(project.module, paths[:MOST_CALLER_FILES]))
        found = [(module, scope) for module in modules for scope in _scopes_mentioning(module, function)]
        found = [(module, scope) for module, scope in found if scope.definition not in module.unit_test_code]
        found = [(module, scope) for module, scope in found if not _calls_its_own_version(root, scope, function)]
        found.sort(key=lambda each: not _may_call_without_grad(*each))
        name = function.name.name
        unread = [each for rank, each in enumerate(paths) if rank >= MOST_CALLER_FILES or project.module(each) is None]
        is_rest_harmless = not any(self._index.may_call_without_grad(each, name) for each in unread)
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
        is_lambda = scope.definition is not None and scope.definition.name.name == "<lambda>"
        if is_lambda and scope.parent is module.tree.scope and scope.definition not in self._m.latest_definitions:
            roots.run_module(self._m, module)  # to see what it is handed to
        if not isinstance(scope.definition, n.Function):
            return roots.run_module(self._m, module)
        closure = roots.closure_in(self._m, module, scope.definition, receiver)
        return roots.run_function(self._m, closure) if closure else None


def _calls_its_own_version(root: Root, scope: n.Scope, function: n.Function) -> bool:
    """It is a method of an unrelated class that has one of the same name, and calls that only on `self`."""
    owner = scope.definition.owner if isinstance(scope.definition, n.Function) else None
    receiver, name = root.frame.receiver if root.frame else None, function.name.name
    if owner is None or name not in owner.scope.bound or not isinstance(receiver, Instance):
        return False
    callees = {n.dotted_name(each.callee) for each in scope.calls if n.last_name(each) == name}
    return callees == {f"self.{name}"} and all(each.definition is not owner for each in receiver.of.lineage)


def _calls_sibling(call: Call, function: n.Function) -> bool:
    """That does not rule out this class: only a few of the classes in a table are followed."""
    target = call.followed or call.skipped
    return target is not None and not _bases(target).isdisjoint(_bases(function) - {"Module", "object", "ABC"})


def _bases(method: n.Function) -> set[str]:
    return {n.last_name(each) for each in method.owner.bases} if method.owner else set()


def _is_test(m: Machine, path: Path) -> bool:
    return "tests" in path.relative_to(m.project.root).parts[:-1]


def _may_use(record: FileRecord, function: n.Function) -> bool:
    name = function.name.name
    return record.has_attribute(name) if function.owner else record.mentions(name)


def _may_import(record: FileRecord, stems: list[str], name: str) -> bool:
    """A bare name means the file's own function, if it has one of that name."""
    return record.may_import(*stems) and (not record.defining(name) or record.has_attribute(name))


def _scopes_mentioning(module: Module, function: n.Function) -> Iterator[n.Scope]:
    name = function.name.name
    aliases = set() if function.owner else {name, *module.import_aliases.get(name, ())}
    scopes = {each for word in {name, *aliases} for each in module.scopes_by_word.get(word, ())}
    for scope in sorted(scopes, key=lambda each: each.definition.start if each.definition else -1):
        is_mentioned = name in scope.attributes or not scope.names.isdisjoint(aliases)
        if is_mentioned and scope is not function.scope and not isinstance(scope.definition, n.Class):
            yield scope


def _may_call_without_grad(module: Module, scope: n.Scope) -> bool:
    """It switches grad, is a forward and so runs in any mode, or its own file may call it without grad."""
    switches = torch_names.GRAD_SWITCH_WORDS
    if scope.definition is None:
        return module.mentions(*switches)
    name, body = scope.definition.name.name, module.tree.scope
    is_run_by_script = name in body.names and not body.attributes.isdisjoint(switches)
    is_decorated = any(n.last_name(each) in switches for each in scope.definition.decorators)
    is_switched = is_decorated or any(each.mentions(word) for each in scope.walk() for word in switches)
    return name.startswith("forward") or is_run_by_script or is_switched
