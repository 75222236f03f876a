"""Gives a process a view of the whole file system in which every change lands in the scratch folder.

Each overlay N keeps the changes to a path in `SCRATCH/layers/N/changes/PATH`.
"""

from __future__ import annotations

import ctypes
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_LOCKED_FLAGS = 2 | 4 | 8
"""nosuid, nodev and noexec, which a remount must repeat."""
_SYSTEM = ("/dev", "/proc", "/sys", "/run")
"""Devices and sockets do not work through an overlay."""
_DATA_AMID_SYSTEM = ("/dev/shm", "/run/media")
_LARGEST_COPY = 2**20


def enter_overlay(scratch: str) -> None:
    """Raises `OSError` where the system refuses."""
    working_folder = os.getcwd()
    view = _View(os.path.realpath(scratch), is_privileged=_unshare())
    view.mirror("/")
    for path in _DATA_AMID_SYSTEM:
        # Ranks that a launcher has started talk through /dev/shm, so the probe guards it for them.
        if os.path.isdir(path) and not (path == "/dev/shm" and os.environ.get("WORLD_SIZE", "1") != "1"):
            view.mirror(path)
    _mount(view.scratch, view.root + view.scratch, _BIND)
    if not view.covers(working_folder):
        raise OSError(f"no overlay on {working_folder}")
    os.chroot(view.root)
    os.chdir(working_folder)
    Path(scratch, "mounted").touch()


class _View:
    def __init__(self, scratch: str, *, is_privileged: bool) -> None:
        self.scratch, self.root = scratch, os.path.join(scratch, "root")
        self._options = "" if is_privileged else ",userxattr"
        self._mount_points = _mount_points()
        self._guarded: dict[str, bool] = {}
        os.mkdir(self.root)

    def covers(self, path: str) -> bool:
        return self._guarded[max((each for each in self._guarded if _is_within(path, each)), key=len)]

    def mirror(self, path: str) -> None:
        below = [each for each in self._mount_points if each != path and _is_within(each, path)]
        if path in _SYSTEM:
            _mount(path, self.root + path, _BIND | _RECURSIVE)
            self._guarded[path] = False
        elif os.path.isdir(path) and self._overlay(path):
            self._guarded[path] = True
            hidden = [*below, *(each for each in _SYSTEM if path == "/" and os.path.isdir(each))]
            for each in sorted(set(hidden)):
                if not any(each != other and _is_within(each, other) for other in hidden):
                    with suppress(PermissionError, FileNotFoundError):  # another user's mount
                        self.mirror(each)
        elif below:
            self._rebuild(path)
        else:
            _mount(path, self.root + path, _BIND)
            _mount("", self.root + path, _REMOUNT | _BIND | _READ_ONLY | os.statvfs(path).f_flag & _LOCKED_FLAGS)
            self._guarded[path] = False

    def _overlay(self, path: str) -> bool:
        layer = os.path.join(self.scratch, "layers", str(len(self._guarded)))
        upper, work = f"{layer}/changes{path}", f"{layer}/work"
        try:
            for folder in (upper, work):
                os.makedirs(folder, exist_ok=True)
            # Without privileges, the kernel cannot copy a folder of another owner into the overlay.
            if _is_within(os.getcwd(), path):
                os.makedirs(f"{layer}/changes{os.getcwd()}", exist_ok=True)
            layers = "lowerdir={},upperdir={},workdir={}".format(*map(_escaped, (path, upper, work)))
            _mount("overlay", self.root + path, 0, "overlay", layers + self._options)
        except OSError:
            return False
        return True

    def _rebuild(self, folder: str) -> None:
        """Without privileges, a folder with mounts in it takes no overlay. Its entries are mirrored one by one."""
        self._guarded[folder] = True
        if _is_within(folder, "/dev") or _is_within(folder, "/run"):  # what lies there now is the real folder
            _mount("tmpfs", self.root + folder, 0, "tmpfs")
        for entry in os.scandir(folder):
            copy = self.root + entry.path
            with suppress(PermissionError, FileNotFoundError):
                if entry.is_symlink():
                    os.symlink(os.readlink(entry.path), copy)
                elif entry.is_file() and (entry.stat().st_size <= _LARGEST_COPY or folder == os.getcwd()):
                    shutil.copy2(entry.path, copy)
                else:
                    os.mkdir(copy) if entry.is_dir() else Path(copy).touch()
                    self.mirror(entry.path)


def _unshare() -> bool:
    """True if it took no user namespace."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    is_privileged = bool(libc.unshare(_NEW_MOUNTS) == 0)
    if not is_privileged:
        if libc.unshare(_NEW_USERS | _NEW_MOUNTS):
            raise OSError(ctypes.get_errno(), "unshare")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    _mount("", "/", _RECURSIVE | _PRIVATE)
    return is_privileged


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), os.fsencode(options)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), target)


def _mount_points() -> set[str]:
    fields = [line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]
    return {os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in fields}


def _is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _escaped(path: str) -> str:
    return re.sub(r"([\\,:])", r"\\\1", path)
