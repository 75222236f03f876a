"""Runs a script under the probe in a child process, and leaves nothing behind."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from memlint import readers
from memlint.engine.config import ConfigError
from memlint.engine.workers import usable_cores
from memlint.masking import masked
from memlint.probe import channel, protocol
from memlint.probe.guard import downloads
from memlint.probe.tape import Tape
from memlint.probe.trace import Ended
from memlint.runtime import leftovers
from memlint.runtime.recording import Recording
from memlint.runtime.traces import Trace

_SECONDS_TO_WIND_UP = 5
_POLL_SECONDS = 0.02
_STANDARD_ERROR = 2
_MOST_AT_ONCE = 4
_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE"}
"""Threads that spin between small operations make a trial many times slower on a busy machine."""


@dataclass(frozen=True)
class Launch:
    python: str
    request: protocol.Request
    timeout: float | None = None
    is_quiet: bool = False
    """The script's output is held back, and kept in the recording."""
    may_mount: bool = True
    are_selections_harmless: bool = False
    """The peak has been seen to stay the same if masks without values select everything."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Stands for Ctrl-C in other threads."""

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


@contextmanager
def side_by_side(launch: Launch) -> Iterator[ThreadPoolExecutor]:
    """For several recordings at once, unless they could write the same file or fill the host's memory."""
    is_light = launch.request.write_guard and launch.request.shapes_only
    with (
        leftovers.download_folders(),
        ThreadPoolExecutor(min(usable_cores(), _MOST_AT_ONCE) if is_light else 1) as pool,
    ):
        try:
            yield pool
        finally:
            launch.stop.set()
            pool.shutdown(cancel_futures=True)


class Futile(Exception):
    """Raised by `on_progress` to end the script at once."""


def record(launch: Launch, on_progress: Callable[[Recording], None] | None = None) -> Recording:
    if readers.reader_for(launch.request.target):
        return _read(launch)
    recording = Recording(launch.python)
    with tempfile.TemporaryDirectory(prefix="memlint-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        (scratch / "request").write_text(json.dumps(asdict(replace(launch.request, scratch=str(scratch)))))
        for folder in ("tmp", channel.FOLDER):
            (scratch / folder).mkdir()

        def look() -> None:
            if launch.stop.is_set():
                raise KeyboardInterrupt
            if recording.read(scratch / channel.FOLDER) and on_progress is not None:
                on_progress(recording)

        (scratch / "download-folders").write_text("".join(f"{each}\n" for each in downloads.cache_folders()))
        with (
            leftovers.download_folders(),
            (scratch / "output").open("w+b") as output,
            _Script(launch, scratch, output) as script,
        ):
            ended_by = _supervise(script, recording, launch.timeout, look)
            status = script.end()
            recording.read(scratch / channel.FOLDER)
            recording.close(status, ended_by)
            if launch.request.write_guard:
                leftovers.settle(scratch, recording)
            output.seek(0)
            recording.output = output.read().decode(errors="replace")
    ending, arguments = recording.ending, launch.request.arguments
    recording.output = masked(recording.output + ending.traceback, arguments)
    recording.ending = replace(ending, cause=masked(ending.cause, arguments), traceback="")
    return recording


def _read(launch: Launch) -> Recording:
    readers.read(launch.request, Tape((trace := Trace()).take))
    return Recording(launch.python, {"": trace}, Ended("finished"))


class _Script:
    """The script's processes. Where there is a keeper, they end when its lifeline closes, however memlint ends."""

    def __init__(self, launch: Launch, scratch: Path, output: BinaryIO) -> None:
        command = [launch.python, str(Path(protocol.__file__).with_name("start.py")), str(scratch / "request")]
        self._python = launch.python
        self._has_keeper = os.name == "posix"
        (lifeline, self._lifeline), (self._answers, answers) = os.pipe(), os.pipe()
        if self._has_keeper:
            guard = "off" if not launch.request.write_guard else "mounts" if launch.may_mount else "python"
            keeper = Path(__file__).with_name("keeper")
            command = [sys.executable, "-IB", *map(str, (keeper, scratch, guard, lifeline, answers)), *command]
        destination = output.fileno() if launch.is_quiet else _STANDARD_ERROR
        try:
            self._process = subprocess.Popen(
                command,
                # In a session of its own, so that Ctrl-C reaches it only through memlint. It cannot read a terminal.
                start_new_session=True,
                pass_fds=(lifeline, answers) if self._has_keeper else (),
                stdin=subprocess.DEVNULL if launch.is_quiet or os.isatty(0) else None,
                stdout=destination,
                stderr=destination,
                env={**_DEFAULTS, **os.environ, "TMPDIR": str(scratch / "tmp"), "PYTHONUNBUFFERED": "1"},
            )
        except OSError as error:
            raise ConfigError(f"cannot start {launch.python}: {error.strerror}") from None
        finally:
            os.close(lifeline)
            os.close(answers)

    def __enter__(self) -> _Script:
        return self

    def __exit__(self, *details: object) -> None:
        os.close(self._lifeline)
        os.close(self._answers)
        if not self._has_keeper:
            self._process.kill()
        self._process.wait()

    def has_ended(self) -> bool:
        if not self._has_keeper:
            return self._process.poll() is not None
        return bool(select.select([self._answers], [], [], 0)[0])

    def signal(self, name: str) -> None:
        self._process.send_signal(getattr(signal, name) if self._has_keeper else signal.SIGTERM)

    def end(self) -> int:
        """Gives its exit status."""
        if not self._has_keeper:
            self._process.kill()
            return self._process.wait()
        if not self.has_ended():
            os.write(self._lifeline, b"!")
        answer = os.read(self._answers, 1000).decode().strip()
        if not answer.lstrip("-").isdecimal():
            raise ConfigError(f"cannot start {self._python}: {answer or 'its supervisor was killed'}")
        return int(answer)


def _supervise(script: _Script, recording: Recording, timeout: float | None, look: Callable[[], None]) -> Ended | None:
    """Gives the reason, if the script did not end by itself."""

    def wait(seconds: float | None) -> bool:
        deadline = None if seconds is None else time.monotonic() + seconds
        while not script.has_ended():
            time.sleep(_POLL_SECONDS)
            look()
            if deadline is not None and time.monotonic() > deadline:
                return False
        return True

    try:
        if wait(timeout):
            return None
        ended = Ended("timeout", f"it was still running after {timeout:g} s")
    except Futile:
        return Ended("stopped")
    except KeyboardInterrupt:
        ended = Ended("interrupted", "it was interrupted")
    if not recording.traces:  # there is nothing to wind up, and a traceback would show only the probe
        return replace(ended, cause=f"{ended.cause}, before it had begun to use its framework")
    script.signal("SIGINT")
    with suppress(KeyboardInterrupt, Futile):
        if not wait(_SECONDS_TO_WIND_UP):
            script.signal("SIGUSR1")  # it prints where it is
            wait(0.5)
    return ended
