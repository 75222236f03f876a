"""Replaces a file in one step, so that no reader and no interruption meets half of it."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STANDARD_STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a name for an open descriptor, which may stand for a log that is being appended to."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor(path: Path) -> int | None:
    named = _DESCRIPTOR.fullmatch(_STANDARD_STREAMS.get(name := os.path.abspath(path), name))
    return int(named[1]) if named else None


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """A symbolic link stays a link, and the file keeps its permissions and owner. Raises `OSError`."""
    if is_stream(path):
        descriptor = _descriptor(path)  # opened anew, it would have a position of its own
        with path.open("ab") if descriptor is None else open(descriptor, "wb", closefd=False) as stream:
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
