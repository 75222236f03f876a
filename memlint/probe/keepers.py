"""Parts of Python and torch that keep things for the script, though no line of it adds to a collection."""

from __future__ import annotations

import atexit
import itertools
from typing import Any, NamedTuple

import torch

from . import places
from .patching import Function, wrap
from .reach import MemoizedFunction, exit_handlers
from .trace import Keeper, Stack

_ITERATORS: dict[type, Keeper] = {type(itertools.tee(())[0]): "tee", itertools.cycle: "cycle"}
_made_at: dict[int, Stack] = {}


class Kept(NamedTuple):
    by: Keeper
    made_at: Stack = ()
    """Where the script set the keeper up, if that is the line to change."""


def install() -> None:
    wrap(atexit, "register", _register)
    wrap(atexit, "unregister", _unregister)


def note_iterators(made: Any) -> None:
    """What a call of `tee` or `cycle` has just given."""
    for each in made if type(made) is tuple else (made,):
        _made_at[id(each)] = places.user_stack()


def keeper_of(value: Any) -> Kept | None:
    if type(value) in _ITERATORS:
        return Kept(_ITERATORS[type(value)], _made_at.get(id(value), ()))
    if type(value) is MemoizedFunction and value.cache_info().maxsize is None:
        code = getattr(value.__wrapped__, "__code__", None)
        is_users = code is not None and places.is_users(code.co_filename)
        return Kept("cache", ((code.co_filename, code.co_firstlineno),) if code and is_users else ())
    if issubclass(type(value), torch.optim.Optimizer) and hasattr(value, "param_groups"):
        weights = {id(each) for group in value.param_groups for each in group["params"]}
        return Kept("optimizer") if any(id(each) not in weights for each in value.state) else None
    return Kept("atexit") if value is exit_handlers else None


def _register(original: Function, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if places.is_users(places.caller().f_code.co_filename):
        exit_handlers.append((function, args, kwargs))
    return original(function, *args, **kwargs)


def _unregister(original: Function, function: Function, /) -> None:
    exit_handlers[:] = [each for each in exit_handlers if each[0] != function]
    original(function)
