"""Runs a launcher or a shell script. The Python processes that it starts take the probe from the environment."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from .protocol import Request
from .trace import Ended

_REACHING_OUT = ("aws", "az", "gcloud", "gsutil", "rclone", "s3cmd", "s5cmd", "sbatch", "scp", "sftp", "srun", "ssh")
_ENDING_WORK = ("killall", "pkill", "poweroff", "reboot", "shutdown")


def run(request: Request) -> Ended:
    folders = [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
    if request.write_guard:
        if not any(Path(request.scratch, each).exists() for each in ("mounted", "locked")):
            advice = "Name the Python script that it starts, with `--gpus`, or pass `--no-write-guard`."
            return Ended("unusable", f"on this system the write guard cannot hold a command back. {advice}")
        folders.insert(0, _stand_ins(Path(request.scratch, "tmp", "programs")))
    os.environ["PATH"] = os.pathsep.join(folders)
    try:
        command = subprocess.Popen([request.target, *request.arguments])
    except OSError as error:
        return Ended("unusable", f"cannot start {request.target}: {error.strerror}")
    try:
        status = command.wait()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.killpg(0, signal.SIGINT)
        command.wait()
        return Ended("interrupted")
    return Ended("failed", f"it exited with status {status}", has_work_left=True) if status else Ended("finished")


def _stand_ins(folder: Path) -> str:
    """A shell script may end by copying what was trained to another machine, or by switching this one off."""
    folder.mkdir()
    scripts = {each: f"{_withheld(each)}\n" for each in (*_REACHING_OUT, *_ENDING_WORK)}
    if git := shutil.which("git"):
        scripts["git"] = (
            f'case " $* " in *" push "*) {_withheld("git push")};; *) exec {shlex.quote(git)} "$@";; esac\n'
        )
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}")
        (folder / name).chmod(0o700)
    return str(folder)


def _withheld(name: str) -> str:
    return f"echo 'memlint: the write guard did not run `{name}`' >&2"
