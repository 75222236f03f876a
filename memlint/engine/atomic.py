"""Replaces a file in one step, so that no reader and no interruption meets half of it."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """A symbolic link stays a link, and the file keeps its permissions and owner. Raises `OSError`."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # /dev/stdout, or a pipe
        path.write_bytes(data)
        return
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
