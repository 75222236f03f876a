"""Tells the user's code from libraries, and finds the user's line on the stack."""

from __future__ import annotations

import ctypes
import functools
import glob
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from .trace import Line, Stack

PROBE_FOLDER = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = ("lightning", "pytorch_lightning", "transformers", "accelerate", "ignite")
_entry_folder: list[str] = []


def _holds_installed_packages(folder: str) -> bool:
    """As `pip install --target` leaves it, unless the user works inside it."""
    if (os.getcwd() + os.sep).startswith(folder + os.sep):
        return False
    return next(glob.iglob(os.path.join(glob.escape(folder), "*.dist-info")), None) is not None


_LIBRARIES = (
    *(sysconfig.get_path(each) + os.sep for each in ("stdlib", "scripts")),
    *(each + os.sep for each in map(os.path.abspath, sys.path) if _holds_installed_packages(each)),
    # The trial's own temporary folder has what libraries generate, as PyG does for each layer.
    *(
        each + os.sep
        for each in [os.environ.get("TMPDIR", "")]
        if os.path.basename(os.path.dirname(each)).startswith("memlint-")
    ),
)
hooked_libraries: set[str] = set()
"""The files whose loops are treated like the user's."""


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


def user_stack(frame: FrameType | None = None) -> Stack:
    """Innermost first."""
    return tuple(
        (each.f_code.co_filename, each.f_lineno) for each in frames(frame) if is_users(each.f_code.co_filename)
    )


def caller() -> FrameType:
    """The nearest frame outside the probe."""
    return next(each for each in frames() if not each.f_code.co_filename.startswith(PROBE_FOLDER))


def is_framework(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _FRAMEWORKS


def variables_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13 a function's `f_locals` is a snapshot, which would keep the last batch alive."""
    variables = frame.f_locals
    found = dict(variables)
    is_refreshed_by_each_line = sys.version_info < (3, 11) and frame.f_trace is not None
    if isinstance(variables, dict) and frame.f_code.co_flags & inspect.CO_OPTIMIZED and not is_refreshed_by_each_line:
        write_back(frame)  # or a tracer would, and would delete the variables with their entries
        code = frame.f_code
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):  # `exec` may have added others
            variables.pop(name, None)
    return found


def write_back(frame: FrameType) -> None:
    ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def variables_in_scope(frame: FrameType) -> dict[str, Any]:
    return {**frame.f_globals, **variables_of(frame)}


def is_users_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and os.path.isabs(file) and is_users(file)


def user_modules() -> list[ModuleType]:
    return _user_modules(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _user_modules(loaded: int) -> list[ModuleType]:
    return [
        module
        for name, module in list(sys.modules.items())
        if name not in ("__main__", "__mp_main__") and is_users_module(name)
    ]
