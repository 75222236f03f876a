"""Sets the probe up in one of the script's processes, and passes it on to the Python processes that it starts."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
from functools import partial
from typing import Any

from . import guard, places
from .channel import Channel
from .endings import ending_by, leave
from .imports import when_imported
from .loops import rewrite
from .patching import Function, wrap
from .protocol import VARIABLE, Request, launcher_number

_STARTUP = os.path.join(places.PROBE_FOLDER, "startup")


def prepare(request: Request, request_file: str) -> None:
    """Before torch is imported."""
    if request.write_guard:
        guard.install(request.scratch)
    rewrite.install([path for group in request.rewritten_files for path in group])
    os.environ.update(_inherited(os.environ, request_file))
    wrap(subprocess.Popen, "__init__", partial(_start_child, request_file))


def join(request_file: str) -> None:
    """In a child, such as a rank or a worker, which is measured once it imports torch."""
    request = Request.read(request_file)
    if request.estimate and request.is_command and launcher_number("LOCAL_RANK", 0):
        os._exit(0)  # rank 0 plays for all
    prepare(request, request_file)

    def measure(torch: object) -> None:
        from .instruments import Instruments

        instruments = Instruments(request, channel := Channel(request.scratch))
        atexit.register(channel.flush)
        atexit.register(instruments.finish, is_out_of_memory=False, frames=[])

        def end(original: Function, kind: object, error: BaseException, stack: object) -> None:
            ended, frames = ending_by(error)
            instruments.finish(is_out_of_memory=ended.outcome == "out-of-memory", frames=frames)
            leave(channel, ended, status=int(ended.outcome != "stopped"))

        if request.is_command:
            wrap(sys, "excepthook", end)

    when_imported("torch", measure)


def _inherited(environment: Any, request_file: str) -> dict[str, str]:
    others = [each for each in environment.get("PYTHONPATH", "").split(os.pathsep) if each and each != _STARTUP]
    return {VARIABLE: request_file, "PYTHONPATH": os.pathsep.join([_STARTUP, *others])}


def _start_child(request_file: str, original: Function, *args: Any, env: Any = None, **kwargs: Any) -> None:
    environment = os.environ if env is None else env
    original(*args, env={**environment, **_inherited(environment, request_file)}, **kwargs)
