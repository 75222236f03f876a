"""Replaces functions of other modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def wrap(owner: object, name: str, wrapper: Function) -> None:
    """`wrapper` gets the original first. What this release of the owner lacks is passed over."""
    original = getattr(owner, name, None)
    if original is not None:

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, replacement)


def replace(owner: object, **attributes: object) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


def returning(value: object) -> Function:
    return lambda *args, **kwargs: value
