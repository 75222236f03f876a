"""Replaces a file in one step, so that no reader and no interruption meets half of it."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a name for an open descriptor, which may stand for a log that is being appended to."""
    name = os.path.abspath(path)
    is_descriptor = name in ("/dev/stdout", "/dev/stderr") or name.startswith(("/dev/fd/", "/proc/"))
    return is_descriptor or (os.path.exists(name) and not os.path.isfile(name))


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """A symbolic link stays a link, and the file keeps its permissions and owner. Raises `OSError`."""
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(data)
        return
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".memlint-{os.urandom(6).hex()}.tmp")
    try:
        with scratch.open("xb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
            with suppress(OSError, AttributeError):
                os.chown(scratch, target.stat().st_uid, target.stat().st_gid)
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)
