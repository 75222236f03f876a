"""Runs the user's script under the probe, and tells the parent how it ended."""

from __future__ import annotations

import faulthandler
import importlib.util
import os
import runpy
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from . import places, process
from .channel import Channel
from .loops import rewrite
from .protocol import Request
from .trace import Ended, Outcome


def main(request_file: str) -> NoReturn:
    request = Request.read(request_file)
    channel = Channel(request.scratch)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGUSR1"):  # for a script that hangs in native code
        faulthandler.register(signal.SIGUSR1)
    process.prepare(request, request_file)
    try:
        import torch
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        _leave(channel, Ended("no-torch" if is_missing else "unusable", f"torch cannot be imported: {error}"))
    if tuple(int(each) for each in torch.__version__.split(".")[:2]) < (2, 4):
        _leave(
            channel, Ended("unusable", f"torch {torch.__version__} is too old: the runtime check needs 2.4 or later")
        )
    _run(request, channel)


def execute(target: str, arguments: list[str], *, is_module: bool) -> None:
    sys.argv = [target, *arguments]
    if is_module:
        sys.path.insert(0, os.getcwd())
        package = importlib.util.find_spec(target.partition(".")[0])
        for folder in (package.submodule_search_locations or []) if package else []:
            places.treat_as_users(folder)
        runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    path = os.path.abspath(target)
    sys.path.insert(0, os.path.dirname(os.path.realpath(target)))
    if not places.is_users(os.path.realpath(target)):
        places.treat_as_users(sys.path[0])
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    exec(rewrite.compiled(Path(path).read_bytes(), path), vars(module))


def _run(request: Request, channel: Channel) -> NoReturn:
    from .instruments import Instruments
    from .loops.director import Enough
    from .loops.remainder import may_use_device

    instruments = Instruments(request, channel)
    ended, frames = Ended("finished"), []
    try:
        execute(request.target, request.arguments, is_module=request.is_module)
        for thread in threading.enumerate():  # one of them may be the one that trains
            while instruments.is_at_work_in(thread):
                thread.join(0.1)
    except BaseException as error:
        sys.settrace(None)
        stack = list(traceback.walk_tb(error.__traceback__))
        frames = [frame for frame, _ in stack]
        lines = [(frame.f_code.co_filename, line) for frame, line in stack if places.is_users(frame.f_code.co_filename)]
        outcome = "stopped" if isinstance(error, Enough) else _outcome_of(error)
        if outcome != "finished":
            has_work_left = outcome not in ("stopped", "failed") or may_use_device(
                stack, with_own_line=outcome == "failed"
            )
            ended = Ended(outcome, *_described(error, outcome), lines[-1] if lines else None, has_work_left)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a timeout that falls now has nothing left to end
    instruments.finish(is_out_of_memory=ended.outcome == "out-of-memory", frames=frames)
    _leave(channel, ended)


def _outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, SystemExit):
        return "finished" if error.code in (None, 0) else "failed"
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    has_run_out = (
        isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error)
    )
    return "out-of-memory" if has_run_out else "failed"


def _described(error: BaseException, outcome: Outcome) -> tuple[str, str]:
    """Its cause, and its traceback as the script would print it, without the probe's frames."""
    if outcome == "stopped":
        return "", ""
    if isinstance(error, SystemExit):
        return f"it exited with {'status ' * isinstance(error.code, int)}{error.code}", ""
    summary = traceback.TracebackException.from_exception(error)
    pending = [summary]
    for current in pending:
        current.stack[:] = [
            each
            for each in current.stack
            if not each.filename.startswith(places.PROBE_FOLDER) and "runpy" not in each.filename
        ]
        pending += filter(None, (current.__cause__, current.__context__))
    cause = next(each for each in summary.format_exception_only() if not each.startswith(" "))
    return cause.strip().partition("\n")[0], "".join(summary.format())


def _leave(channel: Channel, ended: Ended) -> NoReturn:
    channel.send(ended)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # the script may have closed it, or put an object of its own there
            stream.flush()
    os._exit(0)  # exit handlers may upload, or wait for threads; the parent ends what is left
