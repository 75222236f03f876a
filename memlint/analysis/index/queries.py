"""What the analysis asks about the rest of the project. Each answer hangs only on the files that hold its word."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from memlint.analysis import hints
from memlint.analysis.index.records import FileRecord, ScopeRecord
from memlint.models.torch_names import GRAD_SWITCH_WORDS

_CONSTRUCTORS = ("__init__", "setup", "__post_init__")
_NO_PREDICTOR = hints.LOSS | hints.NEEDS_GRAD | {"penalty", "regularizer"}
_FORCES = frozenset({"force", "forces"})
_MOST_SUBCLASSES = 50
_MOST_NAMESAKES = 10


class Index:
    def __init__(
        self,
        files_with: Callable[[str], list[Path]],
        record: Callable[[Path], FileRecord],
        definitions: Callable[[str], Iterator[tuple[Path, ScopeRecord]]],
    ) -> None:
        """`files_with` gives the nearest first, and `definitions` the functions, methods and classes of a name."""
        self._files_with, self.record, self.definitions = files_with, record, definitions
        self._trains: dict[tuple[str, int], bool] = {}

    def files(self, word: str, test: Callable[[FileRecord], bool]) -> Iterator[Path]:
        return (each for each in self._files_with(word) if test(self.record(each)))

    def mentioning(self, word: str) -> Iterator[Path]:
        return self.files(word, lambda record: record.mentions(word))

    def calls_anywhere(self, word: str, call: str) -> bool:
        return any(self.files(word, lambda record: record.calls(call)))

    def decorated_by(self, name: str) -> Iterator[tuple[Path, str]]:
        """The top-level definitions with a decorator that mentions the name."""
        for path in self._files_with(name):
            scopes = self.record(path).scopes
            yield from ((path, each.name) for each in scopes if name in each.decorators and not each.owner)

    def tables_filled_by(self, decorator: str) -> Iterator[str]:
        """The global variables that the project's functions of this name use."""
        for path, scope in self.definitions(decorator):
            record = self.record(path)
            imported = {name for each in record.imports for name in each.split(".")}
            shared = (scope.names & record.scopes[0].names) - imported - scope.calls
            yield from sorted(shared) if not scope.owner else ()

    def subclasses(self, name: str) -> Iterator[tuple[Path, str]]:
        """The classes that may descend from one of this name, the nearest generation first."""
        names = [name]
        for base in names:
            for path in self._files_with(base):
                for scope in self.record(path).scopes:
                    if base in scope.bases:
                        yield path, scope.name
                        if scope.name not in names and len(names) < _MOST_SUBCLASSES:
                            names.append(scope.name)

    def has_subclass_that_differentiates(self, name: str) -> bool:
        """In its `forward`, as a model of forces does."""
        forwards = (
            (each, owner) for path, owner in self.subclasses(name) for each in self.record(path).defining("forward")
        )
        return any(each.owner == owner and "grad" in each.calls for each, owner in forwards)

    def has_a_model_of_forces(self) -> bool:
        """A `forward`, or its helper, takes a gradient in either mode, and keeps its graph only for training."""
        paths = self.files("create_graph", lambda record: record.calls("grad"))
        scopes = (each for path in paths for each in self.record(path).scopes)
        takers = [each for each in scopes if "grad" in each.calls and each.mentions("training")]
        if any(hints.suggests(each.name, _FORCES) for each in takers):
            return True
        if any(each.name != "forward" for each in takers):
            forwards = (e for path in self._files_with("requires_grad_") for e in self.record(path).defining("forward"))
            takers += [each for each in forwards if "requires_grad_" in each.calls]
        return any(each.name == "forward" and not hints.suggests(each.owner, _NO_PREDICTOR) for each in takers)

    def has_a_model_that_adapts(self) -> bool:
        """A `forward` that takes a step of training on what it is given, as at test time."""
        forwards = (each for path in self._files_with("backward") for each in self.record(path).defining("forward"))
        return any({"backward", "step"} <= each.calls for each in forwards)

    def may_train(self, method: str, depth: int = 1) -> bool:
        """Some method of this name, other than `forward`, calls `backward`, itself or through another."""
        if (method, depth) not in self._trains:
            self._trains[method, depth] = method != "forward" and self._search_for_training(method, depth)
        return self._trains[method, depth]

    def _search_for_training(self, method: str, depth: int) -> bool:
        found = [each for _, each in islice(self.definitions(method), _MOST_NAMESAKES) if each.owner]
        helpers = {call[len("self.") :] for each in found for call in each.calls if call.startswith("self.")}
        is_direct = any("backward" in each.calls for each in found)
        related = (each for each in sorted(helpers) if depth and each.startswith(method))
        return is_direct or any(self.may_train(each, depth - 1) for each in related)

    def switches_grad(self, path: Path) -> bool:
        return self.record(path).mentions(*GRAD_SWITCH_WORDS)

    def leaves_grad_alone(self, flag: str) -> bool:
        """Some `forward` reads this parameter, and no file with such a one switches grad."""
        paths = list(self.files(flag, lambda record: any(flag in each.names for each in record.defining("forward"))))
        return bool(paths) and not any(map(self.switches_grad, paths))

    def always_turns_grad_off(self, method: str) -> bool:
        """There are methods of this name, and each that calls anything is decorated so."""
        return set(self._are_decorated_without_grad(method)) == {True}

    def may_turn_grad_off(self, method: str) -> bool:
        return any(self._are_decorated_without_grad(method))

    def _are_decorated_without_grad(self, method: str) -> Iterator[bool]:
        found = (each for _, each in islice(self.definitions(method), _MOST_NAMESAKES) if each.owner and each.calls)
        return (not each.decorators.isdisjoint(("no_grad", "inference_mode")) for each in found)

    def may_call_without_grad(self, path: Path, name: str) -> bool:
        """Some function of the file calls it, and either switches grad or is a forward, which runs in any mode."""
        callers = (each for each in self.record(path).scopes if name in each.calls)
        return any(each.name.startswith("forward") or each.mentions(*GRAD_SWITCH_WORDS) for each in callers)

    def resetting(self, attribute: str, family: tuple[str, ...]) -> Iterator[tuple[Path, ScopeRecord]]:
        """The functions, constructors apart, that may reset this attribute of an object of one of these classes."""
        for path in self._files_with(attribute):
            record = self.record(path)
            is_related = not family or record.mentions(family[0]) or any(map(record.defining, family))
            for scope in record.scopes:
                is_reset = attribute in scope.resets or (is_related and f".{attribute}" in scope.resets)
                if is_reset and scope.name not in _CONSTRUCTORS:
                    yield path, scope
