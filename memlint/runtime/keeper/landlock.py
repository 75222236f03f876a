"""Where mounts are refused, Linux can still deny the writes that the probe's own guard does not see."""

from __future__ import annotations

import ctypes
import os
import stat
import struct
from contextlib import suppress
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _REMOVE_OR_MAKE, _MOVE_BETWEEN_FOLDERS, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def forbid_writes(scratch: str) -> None:
    """In this process and all that it starts. It does nothing on a kernel without Landlock's second version."""
    libc = ctypes.CDLL(None)
    version = libc.syscall(_CREATE_RULESET, None, 0, 1)
    if version < 2:  # the first forbids every move between folders
        return
    to_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    to_folders = to_files | _REMOVE_OR_MAKE | _MOVE_BETWEEN_FOLDERS
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("=Q", to_folders), 8, 0)
    downloads = Path(scratch, "download-folders").read_text().splitlines()
    for path in (scratch, "/dev", "/proc", "/dev/stdout", "/dev/stderr", *downloads):
        with suppress(OSError):
            descriptor = os.open(path, os.O_PATH)
            rights = to_folders if stat.S_ISDIR(os.fstat(descriptor).st_mode) else to_files
            libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    if libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0:
        Path(scratch, "locked").touch()
