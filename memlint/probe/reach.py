"""Walks everything that the user's variables lead to, and names it as the user would."""

from __future__ import annotations

import asyncio
import functools
import gc
import traceback
import weakref
from collections import deque
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from types import FrameType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

from . import internals, places

_ATOMS = (str, bytes, int, float, complex, type(None), ModuleType, FrameType, internals.LoaderIterator)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
MemoizedFunction: Any = type(functools.cache(len))
_NATIVE_HOLDERS = ("itertools", "_queue")
"""Modules whose objects keep items without an attribute to show for it."""
_DEEPEST = 12
_MOST_NAMED_KEYS = 24
_LONG = 1000
"""What a collection of this length held when it was first seen is data, and is not walked."""
_MOST_REPEATED = 16
_LONG_TEXT = 4096
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {*internals.MODULE_TABLES, *internals.MODULE_HOOKS}
_BOOKKEEPING |= {internals.LIST_OF_WRAPPED_WEIGHTS}
_first_lengths: dict[int, int] = {}
long_lists: set[int] = set()
"""Ids of those that were lengthened with repeats, and are short once the repeats are left out."""
mixed_lists: set[int] = set()
"""Of those, the ones whose repeats no longer stand in front."""
iterators: list[Any] = []
"""Of the loops that are under way. A generator among them has variables too."""
exit_handlers: list[Any] = []
"""What the script has given to `atexit`, which does not show it."""
Part = tuple[str | None, Any, object]
"""The text that extends the name, or None for one item among many; the value; and its key."""


class Reached(NamedTuple):
    name: str
    """Such as `train:meters.loss.sum`."""
    value: Any
    owner: Any
    key: Any
    depth: int
    depth_in_libraries: int
    is_item: bool

    @property
    def is_users(self) -> bool:
        """It hangs on an object of the user's, though that may lie in a library's, as a layer in a `Sequential`."""
        owners_module = str(type(self.owner).__module__)
        return not self.depth_in_libraries or places.is_users_module(owners_module)

    def assign(self, value: object) -> None:
        if isinstance(self.owner, FrameType):
            self.owner.f_locals[self.key] = value
            if isinstance(variables := self.owner.f_locals, dict):  # before Python 3.13, a snapshot
                variables[self.key] = value
                places.write_back(self.owner)
                places.variables_of(self.owner)
        elif isinstance(self.owner, dict):
            self.owner[self.key] = value
        elif isinstance(attributes := getattr(self.owner, "__dict__", None), dict):
            attributes[self.key] = value


def reach(
    roots: Iterable[Reached] | None = None, *, counters: Container[object] = (), deepest_in_libraries: int = _DEEPEST
) -> Iterator[Reached]:
    """Breadth first, so that each object goes by its shortest name. Of numbers, it gives only `counters`."""
    seen: set[int] = set()
    pending = deque(roots_in(list(places.frames())[::-1]) if roots is None else roots)
    while pending:
        value = (each := pending.popleft()).value
        kind = type(value)
        if kind is int and each.key in counters and each.is_users and (not each.is_item or _is_in_a_record(each)):
            yield each
        # A weak proxy keeps nothing alive, and a dead one raises in `isinstance`.
        elif kind in weakref.ProxyTypes or _is_atom(value):
            continue
        elif issubclass(kind, torch.Tensor):
            yield each
            if hooks := internals.hooks_of(value):
                pending.append(Reached(f"{each.name}.<hook>", hooks, value, None, each.depth + 1, 0, each.is_item))
        elif id(value) not in seen:
            seen.add(id(value))
            yield each
            in_libraries = each.depth_in_libraries + _is_librarys(str(kind.__module__))
            if (each.depth < _DEEPEST or each.is_item) and in_libraries <= deepest_in_libraries:
                for step, part, key in _parts(value):
                    if not _is_atom(part) or key in counters:
                        is_link = key is not None and key == each.key and type(part) is kind
                        is_item = each.is_item or step is None or (is_link and not issubclass(kind, torch.nn.Module))
                        name = each.name if is_item else f"{each.name}{step}"
                        pending.append(Reached(name, part, value, key, each.depth + 1, in_libraries, is_item))


def root(name: str, value: object, owner: object = None, key: object = None) -> Reached:
    return Reached(name, value, owner, key, 0, 0, False)


def roots_in(frames: list[FrameType]) -> Iterator[Reached]:
    """Outermost frames first: what they hold lives longest."""
    stack = [each for each in frames if places.is_users(each.f_code.co_filename)]
    for namespace in {id(each.f_globals): each.f_globals for each in stack}.values():
        yield from _globals(namespace, "")
    for frame in (*stack, *(each for each in frames if each.f_code.co_filename in places.hooked_libraries)):
        if frame.f_code.co_name != "<module>":
            for name, value in places.variables_of(frame).items():
                yield root(f"{frame.f_code.co_name}:{name}", value, frame, name)
    yield root(":atexit", exit_handlers)
    for iterator in iterators:
        yield from _generators_variables(iterator)
    for frame in frames:
        if places.is_framework(frame):
            yield from _users_objects_in(frame)
    for module in places.user_modules():
        if all(vars(module) is not each.f_globals for each in stack):
            yield from _globals(vars(module), f"{module.__name__}.")


def is_ring_with_room(collection: Any) -> bool:
    """It was made as `[None] * capacity`, and is filled from the front."""
    return type(collection) is list and len(collection) > 8 and collection[0] is not None and collection[-1] is None


def note_repeats(collection: Any, count: int) -> None:
    """They have been put in front. A list that was long already must go on being weighed by the same items."""
    if id(collection) in _first_lengths and id(collection) not in long_lists and len(collection) >= count + _LONG:
        _first_lengths[id(collection)] += count
    else:
        long_lists.add(id(collection))


def base_of(collection: Any) -> Any:
    """A subclass's own methods are not called: those of transformers' `MODEL_MAPPING` import every model."""
    return next(each for each in (dict, *_COLLECTIONS) if issubclass(type(collection), each))


def _is_in_a_record(counter: Reached) -> bool:
    """As an optimizer's `state[weight]["step"]` is."""
    return type(counter.owner) is dict and isinstance(counter.key, str)


def _is_atom(value: Any) -> bool:
    kind: Any = type(value)
    return _is_atomic(kind) and not (kind in (bytes, str) and len(value) >= _LONG_TEXT)


@functools.lru_cache(maxsize=1024)
def _is_atomic(kind: Any) -> bool:
    return issubclass(kind, _ATOMS) or any(
        each.__name__ == "generic" for each in kind.__mro__ if each.__module__ == "numpy"
    )


def _as_items(values: list[Any]) -> list[Part]:
    """Most collections hold only numbers or words, which is found out without a step of Python's for each."""
    kinds: set[Any] = set(map(type, values))
    are_words = kinds == {str} and max(map(len, values)) < _LONG_TEXT
    if are_words or (kinds.isdisjoint((str, bytes)) and all(map(_is_atomic, kinds))):
        return []
    return [(None, each, None) for each in values]


@functools.cache
def _is_librarys(module: str) -> bool:
    return module not in ("builtins", "collections", "types", "argparse", "functools") and not places.is_users_module(
        module
    )


def _parts(value: Any) -> Iterable[Part]:
    if issubclass(type(value), dict):
        entries = dict.items(value)
        if len(entries) <= _MOST_NAMED_KEYS and all(
            isinstance(key, str) and not any(map(str.isdigit, key)) for key, _ in entries
        ):
            return [(f"[{key!r}]", each, key) for key, each in entries]
        keys = [each for each in _as_items(_recent(value, dict.keys(value))) if type(each[1]) not in (str, bytes)]
        return _as_items(_recent(value, dict.values(value))) + keys
    if issubclass(type(value), _COLLECTIONS):
        return _as_items(_recent(value, base_of(value).__iter__(value)))
    if isinstance(value, FunctionType):
        return _captured_by(value) if places.is_users(value.__code__.co_filename) else ()
    if type(value) is GeneratorType:
        return [(f".{each.name.partition(':')[2]}", each.value, None) for each in _generators_variables(value)]
    if type(value) is MemoizedFunction:
        held = gc.get_referents(value) if places.is_users_module(value.__module__) else []
        return [
            (None, each, None) for each in held if not isinstance(each, type | FunctionType) and each is not vars(value)
        ]
    if issubclass(type(value), BaseException):  # its traceback keeps the variables of every frame that it has left
        left = [frame for frame, _ in traceback.walk_tb(value.__traceback__)][1:]
        left = [each for each in left if not each.f_code.co_filename.startswith(places.PROBE_FOLDER)]
        return [(None, each, None) for frame in left for each in places.variables_of(frame).values()]
    if issubclass(type(value), asyncio.Future):
        return [(None, getattr(value, "_result", None), None)]
    if isinstance(value, MethodType):
        return [("", value.__self__, None)]
    if isinstance(value, functools.partial):
        return [("", value.func, None), (".args", value.args, None), (".keywords", value.keywords, None)]
    return _attributes(value)


def _recent(collection: Any, items: Iterable[Any]) -> list[Any]:
    length = base_of(collection).__len__(collection)
    if is_ring_with_room(collection):
        return [each for each in collection[:_LONG] if each is not None]
    if id(collection) in long_lists or id(collection) in mixed_lists or _is_copy_with_repeats(collection):
        first = 0 if id(collection) in mixed_lists else max(0, length - _LONG)
        return list({id(each): each for each in islice(items, first, None)}.values())
    first_length = _first_lengths.setdefault(id(collection), length) if length >= _LONG else 0
    return list(islice(items, first_length, None)) if length > first_length else []


def _is_copy_with_repeats(collection: Any) -> bool:
    """After `kept = kept + [item]`, a new list has the repeats in front that the old one was given."""
    is_long = type(collection) is list and len(collection) >= _LONG and not _is_atom(collection[0])
    return (
        is_long
        and id(collection) not in _first_lengths
        and len(set(map(id, collection[: _LONG // 2]))) <= _MOST_REPEATED
    )


def _generators_variables(iterator: Any) -> Iterator[Reached]:
    if type(iterator) in (enumerate, zip, map, islice):
        for each in gc.get_referents(iterator):
            for inner in each if type(each) is tuple else (each,):
                yield from _generators_variables(inner)
    elif type(iterator) is GeneratorType and (frame := iterator.gi_frame) and places.is_users(frame.f_code.co_filename):
        yield from (
            root(f"{frame.f_code.co_name}:{name}", each, frame, name)
            for name, each in places.variables_of(frame).items()
        )


def _users_objects_in(frame: FrameType) -> Iterator[Reached]:
    """A framework may be the only one to hold the user's model or callbacks, as in `Trainer().fit(Model())`."""
    values = list(places.variables_of(frame).values())
    values += [
        each
        for value in values
        if isinstance(held := getattr(value, "__dict__", {}).get("callbacks"), list)
        for each in held
    ]
    return (root(f":{type(each).__name__}", each) for each in values if places.is_users_module(type(each).__module__))


def _globals(namespace: dict[str, Any], prefix: str) -> list[Reached]:
    entries = list(namespace.items())
    return [root(f":{prefix}{name}", value, namespace, name) for name, value in entries if not name.startswith("__")]


def _captured_by(function: FunctionType) -> Iterator[Part]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f".{name}", cell.cell_contents, (name,)  # no attribute, and so no counter
        except ValueError:  # not assigned yet
            continue
    yield ".defaults", function.__defaults__, None


def _attributes(value: Any) -> Iterator[Part]:
    if isinstance(value, type) and not places.is_users_module(value.__module__):
        return
    try:
        attributes = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        slots = getattr(type(value), "__slots__", ())
        attributes = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
        if type(value).__module__ in _NATIVE_HOLDERS:
            yield from ((None, each, None) for each in gc.get_referents(value))
    is_module = isinstance(value, torch.nn.Module)
    for name, each in attributes.items():
        if is_module and name in internals.MODULE_TABLES:
            yield from ((f".{key}", entry, None) for key, entry in each.items())
        elif is_module and name in internals.MODULE_HOOKS:
            # Several may be piling up, and their table then shows which line adds to it.
            yield from ((".<hook>", hooks, None) for hooks in ([each] if len(each) > 1 else each.values()))
        elif not (is_module and name in _BOOKKEEPING):
            yield f".{name}", each, name
