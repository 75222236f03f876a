"""Tells the user's code from libraries, and finds the user's line on the stack."""

from __future__ import annotations

import functools
import glob
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType, ModuleType

Line = tuple[str, int]
PROBE_FOLDER = os.path.dirname(os.path.abspath(__file__))
FRAMEWORKS = ("lightning", "pytorch_lightning", "transformers", "accelerate", "ignite")
_entry_folder: list[str] = []


def _holds_installed_packages(folder: str) -> bool:
    """As `pip install --target` leaves it, unless the user works inside it."""
    if (os.getcwd() + os.sep).startswith(folder + os.sep):
        return False
    return next(glob.iglob(os.path.join(glob.escape(folder), "*.dist-info")), None) is not None


_LIBRARIES = (
    sysconfig.get_path("stdlib") + os.sep,
    *(each + os.sep for each in map(os.path.abspath, sys.path) if _holds_installed_packages(each)),
)


def treat_as_users(folder: str) -> None:
    """An installed package is the user's code when it is what is being run."""
    _entry_folder[:] = [folder + os.sep]
    is_users.cache_clear()


@functools.cache
def is_users(filename: str) -> bool:
    if filename.startswith(("<", PROBE_FOLDER)):
        return False
    is_library = "site-packages" in filename or "dist-packages" in filename or filename.startswith(_LIBRARIES)
    return not is_library or filename.startswith(tuple(_entry_folder))


def frames(frame: FrameType | None = None) -> Iterator[FrameType]:
    """Innermost first."""
    frame = frame or sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def user_line() -> Line | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users(frame.f_code.co_filename):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None


def user_stack(frame: FrameType | None = None) -> tuple[Line, ...]:
    """Innermost first."""
    return tuple(
        (each.f_code.co_filename, each.f_lineno) for each in frames(frame) if is_users(each.f_code.co_filename)
    )


def caller() -> FrameType:
    """The nearest frame outside the probe."""
    return next(each for each in frames() if not each.f_code.co_filename.startswith(PROBE_FOLDER))


def is_users_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and os.path.isabs(file) and is_users(file)


def user_modules() -> list[ModuleType]:
    return _user_modules(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _user_modules(loaded: int) -> list[ModuleType]:
    return [module for name, module in list(sys.modules.items()) if name != "__main__" and is_users_module(name)]
