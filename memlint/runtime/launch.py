"""Runs a script under the probe in a child process, and leaves nothing behind."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO

from memlint.engine.config import ConfigError
from memlint.probe import protocol
from memlint.runtime.recording import Recording

_SECONDS_TO_WIND_UP = 5
_POLL_SECONDS = 0.02
_STANDARD_ERROR = 2


@dataclass(frozen=True)
class Launch:
    python: str
    request: protocol.Request
    timeout: float | None = None
    is_quiet: bool = False
    """The script's output is held back, and kept in the recording."""

    def but(self, **changes: object) -> Launch:
        return replace(self, request=replace(self.request, **changes))  # type: ignore[arg-type]


def find_python(given: str | None) -> str:
    """A program, or an environment's folder. By default the active environment, else memlint's own."""
    named = given or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    inside = [os.path.join(named, each) for each in ("bin/python", "Scripts/python.exe", "python.exe")] if named else []
    found = next(filter(None, map(shutil.which, [*inside, named or ""])), None)
    if given and found is None:
        raise ConfigError(f"`--python {given}` is neither a Python program nor an environment")
    return found or sys.executable


def record(launch: Launch, on_progress: Callable[[Recording], None] | None = None) -> Recording:
    with tempfile.TemporaryDirectory(prefix="memlint-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        (folder / "request").write_text(json.dumps(asdict(replace(launch.request, scratch=scratch))))
        (folder / "tmp").mkdir()
        with (folder / "events").open("w+b") as events, (folder / "output").open("w+b") as output:
            recording = Recording(launch.python)
            process = _start(launch, folder, output)
            try:
                _supervise(process, events, recording, launch.timeout, on_progress)
            finally:
                _kill_with_workers(process)
                process.wait()
            recording.read(events)
            recording.close(process.returncode)
            output.seek(0)
            recording.output = output.read().decode(errors="replace")
    return recording


def _start(launch: Launch, scratch: Path, output: BinaryIO) -> subprocess.Popen[bytes]:
    command = [launch.python, str(Path(protocol.__file__).with_name("start.py")), str(scratch / "request")]
    destination = output.fileno() if launch.is_quiet else _STANDARD_ERROR
    try:
        return subprocess.Popen(
            command,
            # In a session of its own, so that its workers can be ended with it. It cannot read a terminal from there.
            start_new_session=True,
            stdin=subprocess.DEVNULL if launch.is_quiet or os.isatty(0) else None,
            stdout=destination,
            stderr=destination,
            env={**os.environ, "TMPDIR": str(scratch / "tmp"), "PYTHONUNBUFFERED": "1"},
        )
    except OSError as error:
        raise ConfigError(f"cannot start {launch.python}: {error.strerror}") from None


def _supervise(
    process: subprocess.Popen[bytes],
    events: BinaryIO,
    recording: Recording,
    timeout: float | None,
    on_progress: Callable[[Recording], None] | None,
) -> None:
    def wait(seconds: float | None) -> bool:
        deadline = None if seconds is None else time.monotonic() + seconds
        while process.poll() is None:
            if deadline is not None and time.monotonic() > deadline:
                return False
            if recording.read(events) and on_progress is not None:
                on_progress(recording)
            time.sleep(_POLL_SECONDS)
        return True

    try:
        if wait(timeout):
            return
        recording.ended_by = "timeout", f"it was still running after {timeout:g} s"
    except KeyboardInterrupt:
        recording.ended_by = "interrupted", "it was interrupted"
    recording.read(events)
    if not recording.facts:  # there is nothing to wind up, and a traceback would show only the probe
        outcome, cause = recording.ended_by
        recording.ended_by = outcome, f"{cause}, while torch was being imported"
        return
    process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    with suppress(KeyboardInterrupt):
        if not wait(_SECONDS_TO_WIND_UP) and hasattr(signal, "SIGUSR1"):
            process.send_signal(signal.SIGUSR1)  # it prints where it is
            wait(0.5)


def _kill_with_workers(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
