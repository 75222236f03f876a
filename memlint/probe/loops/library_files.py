"""Finds the files of a library that must be compiled like the user's, for its training loop to be understood."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections.abc import Iterable
from types import FrameType

from .. import places
from ..trace import LibraryLoopMet
from .rewrite import is_rewritten

_DECIDES_WHAT_IS_DUE = re.compile(
    r"(^|[._])(hooks?|callbacks?|events?|triggers?|stoppers?|early_stopping|buffers?)($|[._])"
)


def of_the_loops_in(frames: Iterable[FrameType]) -> LibraryLoopMet | None:
    """Those with a loop under way, unless they are rewritten already, and those that test what is due when."""
    looping = [each for each in frames if _may_be_rewritten(each) and _is_in_a_loop(each)]
    packages = set(map(_package_of, looping)) - {"torch"}
    deciding = (
        getattr(module, "__file__", None)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in packages and _DECIDES_WHAT_IS_DUE.search(name)
    )
    paths = {*(each.f_code.co_filename for each in looping), *filter(None, deciding)}
    return LibraryLoopMet(_package_of(looping[-1]), tuple(sorted(paths))) if looping else None


def _may_be_rewritten(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    is_basic = _package_of(frame) in sys.stdlib_module_names or path.startswith(places.PROBE_FOLDER)
    hands_items_on = frame.f_code.co_name in ("__iter__", "__next__")
    return path.endswith(".py") and not (is_basic or hands_items_on or is_rewritten(path))


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_in_a_loop(frame: FrameType) -> bool:
    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    loops = (each for each in ast.walk(tree) if isinstance(each, ast.For | ast.While | ast.ListComp | ast.GeneratorExp))
    return any(each.lineno <= frame.f_lineno <= (each.end_lineno or 0) for each in loops)
