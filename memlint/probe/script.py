"""Runs the user's script under the probe, and tells the parent how it ended."""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import os
import runpy
import signal
import sys
import traceback
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from . import places
from .protocol import Channel, Request
from .write_guard import WriteGuard


def main(request_file: str) -> NoReturn:
    with open(request_file, encoding="utf-8") as stream:
        request = Request(**json.load(stream))
    channel = Channel(request.scratch)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGUSR1"):  # for a script that hangs in native code
        faulthandler.register(signal.SIGUSR1)
    guard = WriteGuard(request.scratch) if request.write_guard else None
    if guard is not None:
        guard.install()
    try:
        import torch
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        _leave(channel, "no-torch" if is_missing else "unusable", f"torch cannot be imported: {error}")
    release = tuple(int(each) for each in torch.__version__.split(".")[:2])
    if release < (2, 4):
        _leave(channel, "unusable", f"torch {torch.__version__} is too old: the runtime check needs 2.4 or later")
    _run(request, channel, guard)


def _run(request: Request, channel: Channel, guard: WriteGuard | None) -> NoReturn:
    from .instruments import Instruments
    from .loops import Enough

    instruments = Instruments(request, channel, guard)
    outcome, cause = "finished", ""
    frames: list[FrameType] = []
    try:
        _execute(request)
    except Enough:
        outcome = "stopped"
    except SystemExit as error:
        if error.code not in (None, 0):
            outcome, cause = "failed", f"it exited with {'status ' * isinstance(error.code, int)}{error.code}"
    except BaseException as error:
        sys.settrace(None)
        is_out_of_memory = (
            isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error)
        )
        outcome = (
            "interrupted" if isinstance(error, KeyboardInterrupt) else "out-of-memory" if is_out_of_memory else "failed"
        )
        cause = traceback.format_exception_only(type(error), error)[-1].strip().partition("\n")[0]
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        _print_traceback(error)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a timeout that falls now has nothing left to end
    instruments.finish(is_out_of_memory=outcome == "out-of-memory", frames=frames)
    _leave(channel, outcome, cause)


def _execute(request: Request) -> None:
    sys.argv = [request.target, *request.arguments]
    if request.is_module:
        sys.path.insert(0, os.getcwd())
        package = importlib.util.find_spec(request.target.partition(".")[0])
        for folder in (package.submodule_search_locations or []) if package else []:
            places.treat_as_users(folder)
        runpy.run_module(request.target, run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, os.path.dirname(os.path.realpath(request.target)))
        if not places.is_users(os.path.realpath(request.target)):
            places.treat_as_users(sys.path[0])
        runpy.run_path(os.path.abspath(request.target), run_name="__main__")


def _print_traceback(error: BaseException) -> None:
    """As the script would print it, without the probe's frames."""
    summary = traceback.TracebackException.from_exception(error)
    pending = [summary]
    for current in pending:
        current.stack[:] = [
            each
            for each in current.stack
            if not each.filename.startswith(places.PROBE_FOLDER) and "runpy" not in each.filename
        ]
        pending += filter(None, (current.__cause__, current.__context__))
    sys.stderr.write("".join(summary.format()))


def _leave(channel: Channel, outcome: str, cause: str) -> NoReturn:
    channel.send("end", outcome=outcome, cause=cause)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # the script may have closed it, or put an object of its own there
            stream.flush()
    os._exit(0)  # exit handlers may upload, or wait for threads; the parent ends what is left
