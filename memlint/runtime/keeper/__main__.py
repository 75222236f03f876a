"""`python keeper SCRATCH GUARD LIFELINE STATUS COMMAND...`, where the last two before the command are descriptors."""

from __future__ import annotations

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path

if not __package__:  # run as a folder, which spares it the import of memlint
    sys.path[0], __package__ = os.path.dirname(sys.path[0]), "keeper"
    __spec__ = ModuleSpec("keeper.__main__", None)

from . import landlock, mounts

_BECOME_SUBREAPER = 36
_SIGNALS = (signal.SIGINT, signal.SIGUSR1, signal.SIGTERM)


def main(scratch: str, guard: str, lifeline: str, status: str, *command: str) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_BECOME_SUBREAPER, 1, 0, 0, 0)  # a daemon of the script's stays in reach
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # until there is a script to pass them to
    try:
        script = _start(scratch, guard, command)
    except OSError as error:
        os.write(int(status), f"{error.strerror}\n".encode())
        return
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: script.send_signal(number))

    def end_with_memlint() -> None:
        """A byte asks for the script's end. So does the pipe's end, after which the scratch folder may go."""
        while os.read(int(lifeline), 1):
            script.kill()
        script.kill()

    (watcher := threading.Thread(target=end_with_memlint)).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    script.wait()
    _kill_the_rest(script.pid)
    with suppress(BrokenPipeError):
        os.write(int(status), f"{script.returncode}\n".encode())
    watcher.join()
    _remove(scratch)


def _start(scratch: str, guard: str, command: tuple[str, ...]) -> subprocess.Popen[bytes]:
    def start(confine: Callable[[str], None] | None = None) -> subprocess.Popen[bytes]:
        def prepare() -> None:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            if confine is not None:
                confine(scratch)

        return subprocess.Popen(command, start_new_session=True, preexec_fn=prepare)

    if guard == "off" or sys.platform != "linux":
        return start()
    if guard == "mounts":
        with suppress(subprocess.SubprocessError):
            return start(mounts.enter_overlay)
    return start(landlock.forbid_writes)


def _kill_the_rest(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    while orphans := _children():  # each one's death hands its own children to this process
        for pid in orphans:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _children() -> list[int]:
    found = []
    for record in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(record.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(record.parent.name))
    return found


def _remove(scratch: str) -> None:
    with suppress(OSError):
        for name in Path(scratch, "shared-memory").read_text().split():
            Path("/dev/shm", name.lstrip("/")).unlink(missing_ok=True)
    for folder, names, _ in os.walk(scratch):  # the overlay's own folders have no permissions at all
        for path in (os.path.join(folder, each) for each in names):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(scratch, ignore_errors=True)


main(*sys.argv[1:])
