"""What is worth interpreting. Most code cannot hold a finding, and the words in it show that.

Only attributes, imports and the names of functions are looked at, so renaming a variable changes nothing here.
"""

from __future__ import annotations

from functools import cached_property

from memlint.analysis.module import Module
from memlint.knowledge import cues, data, frameworks, hints, operations
from memlint.source import nodes as n

_STEPS = {*frameworks.TRAINER_HOOKS, *(name for name, hook in frameworks.LIGHTNING_HOOKS.items() if hook.each_batch)}
_TRAINING_STEPS = ("training_step", "compute_loss")
_READERS = {name.rpartition(".")[2] for name in data.SAMPLE_READERS}
_COLLECTS = {"append", "extend", "cat", *operations.IN_PLACE_WRITES}


def speaks_of_deep_learning(text: str) -> bool:
    return any(each in text for each in cues.DEEP_LEARNING)


def may_have_findings(module: Module) -> bool:
    packages = module.imported_packages
    is_foreign = not packages.isdisjoint(cues.OTHER_FRAMEWORKS) and packages.isdisjoint(
        {"torch", "tensorflow", "keras"}
    )
    return not is_foreign and speaks_of_deep_learning(module.document.text)


def scopes_to_run(module: Module) -> list[n.Scope]:
    """Those that may hold a finding, and their callers in the file.

    Callers come first: a function that one of them reaches need not be run on its own.
    """
    survey = _Survey(module)
    ordered: dict[n.Scope, None] = {}
    entered: set[n.Scope] = set()

    def visit(scope: n.Scope) -> None:
        if scope not in entered:
            entered.add(scope)
            for caller in survey.callers(scope):
                visit(caller)
            ordered[scope] = None

    for scope in survey.scopes:
        if survey.is_promising(scope):
            visit(scope)
    return sorted((each for each in ordered if _name(each) != "<lambda>"), key=lambda each: each.parent is not None)


class _Survey:
    def __init__(self, module: Module) -> None:
        self._module = module
        self.scopes = [each for each in module.scopes if not isinstance(each.definition, n.Class)]
        self._defined = {each.definition.name.name for each in module.scopes if each.definition}
        self._is_tensorflow = not module.imported_packages.isdisjoint({"tensorflow", "keras", "tf_keras"})

    def callers(self, scope: n.Scope) -> list[n.Scope]:
        name, parent = _name(scope), scope.parent
        if parent is None:
            return []
        around = [parent] if isinstance(parent.definition, n.Function) or name == "<lambda>" else []
        if name == "__init__" and parent.definition is not None:
            name = parent.definition.name.name
        found = [] if hints.is_special_method(name) else self._mentions.get(name, [])
        return [each for each in (*around, *found) if not isinstance(each.definition, n.Class)]

    def is_promising(self, scope: n.Scope) -> bool:
        words, name = self._words(scope), _name(scope)
        if not words.isdisjoint(cues.ALWAYS_OF_INTEREST) or self._is_cached(scope):
            return True
        if name in _STEPS and (name in _TRAINING_STEPS or not words.isdisjoint(_COLLECTS) or scope.assigned_attributes):
            return True
        if scope.parent is None and not words.isdisjoint(cues.SETS_A_MODE):
            return True
        if self._is_tensorflow and (scope.has_loop or not words.isdisjoint(cues.MAKES_TF_CONSTANT)):
            return True
        if "load" in words and "load_state_dict" in words:
            return True
        if any(each.endswith("Trainer") for each in words) and "compute_metrics" in self._module.document.text:
            return True
        if (
            not words.isdisjoint(_READERS)
            and not words.isdisjoint({"interpolate", "resize"})
            and self._moves(scope, words)
        ):
            return True
        if self._is_in_dataset(scope) or "collate" in name:
            family = scope.parent.children if scope.parent and name == "__getitem__" else [scope]
            is_eager = name == "__init__" and scope.has_loop and not words.isdisjoint(_READERS)
            return is_eager or any(self._moves(each, each.attributes) for each in family)
        if scope in self._inside_models:
            return _keeps_state(scope) or "eval" in words
        return self._may_run_a_model(scope, words)

    def _may_run_a_model(self, scope: n.Scope, words: set[str]) -> bool:
        function = scope.definition
        if function is not None and any(
            n.last_name(each) in ("no_grad", "inference_mode") for each in function.decorators
        ):
            return (
                scope.has_loop
                and not words.isdisjoint(_COLLECTS)
                and self._moves(scope, words)
                and scope in self._calling_objects
            )
        is_named = hints.suggests(_name(scope), hints.EVALUATION)
        if scope in self._calling_objects:
            is_over_data = scope.has_loop and (
                not words.isdisjoint(cues.HANDLES_BATCHES) or hints.suggests(_name(scope), hints.TRAINING)
            )
            return (
                is_named
                or is_over_data
                or "eval" in words
                or not self._put_in_eval_mode.isdisjoint(scope.attributes | scope.names)
            )
        if "eval" in words and any(
            hints.suggests(n.last_name(each), cues.LEADS_TO_MODELS - {"eval"}) for each in scope.calls
        ):
            return scope.has_loop or is_named
        return scope.has_loop and any(hints.suggests(n.last_name(each), cues.STEP_WORDS) for each in scope.calls)

    def _words(self, scope: n.Scope) -> set[str]:
        imports = self._module.tree.scope.imports
        found = {(scope.imports.get(each) or imports.get(each) or "").rpartition(".")[2] for each in scope.names}
        unbound = scope.names - scope.bound - imports.keys() if self._module.tree.scope.star_imports else set()
        return found | unbound | scope.attributes | scope.assigned_attributes

    def _moves(self, scope: n.Scope, words: set[str]) -> bool:
        return "to" in words or "cuda" in words or any(each.argument("device") for each in scope.calls)

    def _is_cached(self, scope: n.Scope) -> bool:
        return scope.definition is not None and any(
            n.last_name(each) in ("cache", "lru_cache") for each in scope.definition.decorators
        )

    def _is_in_dataset(self, scope: n.Scope) -> bool:
        siblings = scope.parent.bound if scope.parent and isinstance(scope.parent.definition, n.Class) else set()
        return "__getitem__" in siblings and _name(scope) in ("__init__", "__getitem__")

    @cached_property
    def _mentions(self) -> dict[str, list[n.Scope]]:
        found: dict[str, list[n.Scope]] = {}
        for scope in self.scopes:
            free = scope.names if scope.parent is None else scope.names - scope.bound
            for word in sorted((free | scope.attributes) & self._defined):
                found.setdefault(word, []).append(scope)
        return found

    @cached_property
    def _inside_models(self) -> set[n.Scope]:
        """Constructors and `forward` methods of modules, and the methods that `forward` leads to."""
        found: list[n.Scope] = []
        for owner in self._module.scopes:
            if isinstance(owner.definition, n.Class) and "forward" in owner.bound:
                methods = {_name(each): each for each in owner.children}
                reached = [methods["forward"]] if "forward" in methods else []
                for method in reached:
                    reached += [
                        each for name, each in methods.items() if name in method.attributes and each not in reached
                    ]
                found += reached
        return set(found)

    @cached_property
    def _calling_objects(self) -> set[n.Scope]:
        """They call something that may be a model, themselves or through functions of this file."""
        found = [each for each in self.scopes if any(self._is_object(call.callee, each) for call in each.calls)]
        seen = set(found)
        for scope in found:
            fresh = [each for each in self.callers(scope) if each not in seen] if _name(scope) != "__init__" else []
            seen.update(fresh)
            found += fresh
        return seen

    def _is_object(self, callee: n.Expression, scope: n.Scope) -> bool:
        if isinstance(callee, n.Name):
            binder: n.Scope | None = scope
            while binder is not None and callee.name not in binder.bound:
                binder = binder.parent
            return binder is not None and callee.name not in binder.imports and callee.name not in self._defined
        if not isinstance(callee, n.Attribute):
            return isinstance(callee, n.Subscript)
        if hints.names_a_model(callee.name) or hints.suggests(callee.name, hints.RUNS_A_MODEL):
            return True
        return callee.name in self._assigned_attributes or (
            isinstance(callee.base, n.Attribute) and hints.names_a_model(callee.base.name)
        )

    @cached_property
    def _assigned_attributes(self) -> set[str]:
        return set().union(*(each.assigned_attributes for each in self.scopes))

    @cached_property
    def _put_in_eval_mode(self) -> set[str]:
        """Attributes and globals that are assigned, or named, in a statement that calls `eval`."""
        found: set[str] = set()
        for scope in self.scopes:
            for call in scope.calls if "eval" in scope.attributes else ():
                if n.last_name(call) == "eval":
                    parts = n.descendants(self._module.statement_at(call))
                    found |= {
                        each.name
                        for each in parts
                        if isinstance(each, n.Attribute) or (isinstance(each, n.Name) and scope.parent is None)
                    }
        return found - {"eval", "to", "cuda"}


def _name(scope: n.Scope) -> str:
    return scope.definition.name.name if scope.definition else ""


def _keeps_state(scope: n.Scope) -> bool:
    writes = [
        each.callee.base
        for each in scope.calls
        if isinstance(each.callee, n.Attribute) and each.callee.name in _COLLECTS - {"cat"}
    ]
    return (
        bool(scope.assigned_attributes)
        or scope.assigns_into_attribute
        or any(
            isinstance(each, n.Attribute | n.Subscript)
            or (n.last_name(each).endswith("_") and isinstance(each, n.Call))
            for each in writes
        )
    )


def is_inert(function: n.Function) -> bool:
    """Nothing in it touches a tensor, keeps an argument or leads on to training."""
    scope = function.scope
    if not scope.attributes.isdisjoint(cues.TOUCHES_TENSORS) or not scope.names.isdisjoint(cues.TOUCHES_TENSORS):
        return False
    return not any(hints.suggests(n.last_name(each), cues.LEADS_TO_MODELS) for each in scope.calls)
