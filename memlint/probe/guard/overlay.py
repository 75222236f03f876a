"""A view of the file system in which changes go to a scratch folder, and can be read back."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
from pathlib import PurePath

_SYSTEM = ("/dev", "/proc", "/sys")
_MOST_LINKS = 40
DELETIONS = "deletions"
"""A folder with an empty file for each deleted path, named by its hash."""


class Overlay:
    """Its methods must be called with the guard lifted. The script's temporary folder is in `scratch`."""

    def __init__(self, scratch: str, *, within: str | None = None) -> None:
        """`within` is the one folder to guard. The overlay lies on disk, so that the script's processes share it."""
        scratch = os.path.realpath(scratch)
        self._root, self._deletions = os.path.join(scratch, "overlay"), os.path.join(scratch, DELETIONS)
        self._scratch, self._within = scratch + os.sep, within

    def resolve(self, path: str, *, follow: bool = True) -> str:
        """The one name of a file, which may be given as a path inside the overlay."""
        for _ in range(_MOST_LINKS):  # one at a time, as the next may exist only in the overlay
            folder, name = os.path.split(self._outside(os.path.abspath(path)))
            folder = self._outside(os.path.realpath(self._existing(folder)))
            path = os.path.join(folder, name)
            if not (follow and os.path.islink(link := self._existing(path)) and not _is_stream(path)):
                return path
            path = os.path.join(folder, os.readlink(link))
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)

    def is_guarded(self, path: str) -> bool:
        if (path + os.sep).startswith(self._scratch) or _is_stream(path + os.sep):
            return False
        return self._within is None or path.startswith(self._within + os.sep)

    def for_reading(self, given: str, *, follow: bool = True) -> str:
        if not self._has_changes:
            return given
        path = self.resolve(given, follow=follow or bool(_slash(given)))
        found = self._existing(path)
        return given if found == path and os.path.lexists(given) else found + _slash(given)

    def for_writing(self, given: str, *, keeps_content: bool, follow: bool = True) -> str:
        path = self.resolve(given, follow=follow)
        if not self.is_guarded(path) or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
            return path + _slash(given)
        if not os.path.isdir(self._existing(os.path.dirname(path))):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), given)
        shadow, current = self.shadow(path), self._existing(path)
        os.makedirs(
            shadow if os.path.isdir(current) and not os.path.islink(current) else os.path.dirname(shadow), exist_ok=True
        )
        if keeps_content and current != shadow and os.path.isfile(current):
            shutil.copy2(current, shadow, follow_symlinks=False)
        return shadow + _slash(given)

    def exists(self, given: str) -> bool:
        return os.path.lexists(self._existing(self.resolve(given, follow=False)))

    def delete(self, given: str) -> None:
        path = self.resolve(given, follow=False)
        if not self.exists(given):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), given)
        if not self.is_guarded(path):
            _remove(path)
            return
        _remove(self.shadow(path))
        for folder in (os.path.dirname(self.shadow(path)), self._deletions):
            os.makedirs(folder, exist_ok=True)
        if os.path.lexists(path):
            open(self._deletion_of(path), "w").close()

    def move(self, source: str, destination: str) -> None:
        origin = self.resolve(source, follow=False)
        current = self._existing(origin)
        if not os.path.lexists(current):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source)
        is_folder = os.path.isdir(current) and not os.path.islink(current)
        if not is_folder and (_slash(source) or _slash(destination)):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), source)
        if origin == self.resolve(destination, follow=False):
            return
        if is_folder:
            os.makedirs(self.for_writing(destination, keeps_content=False, follow=False), exist_ok=True)
            for name in self.names_in(source):
                self.move(os.path.join(source, name), os.path.join(destination, name))
        else:
            target = self.for_writing(destination, keeps_content=False, follow=False)
            _remove(target)
            shutil.copy2(current, target, follow_symlinks=False)
        self.delete(source)

    def names_in(self, given: str) -> list[str]:
        path = self.resolve(given)
        layers = [
            each
            for each in (self.shadow(path), path)
            if os.path.isdir(each) and (each != path or not self._is_deleted(path))
        ]
        names = {name for each in layers or [self._existing(path)] for name in os.listdir(each)}
        return sorted(name for name in names if os.path.lexists(self._existing(os.path.join(path, name))))

    def has_changes_in(self, given: str) -> bool:
        path = self.resolve(given) if self._has_changes else ""
        return bool(path) and (os.path.lexists(self.shadow(path)) or self._is_deleted(path))

    @property
    def _has_changes(self) -> bool:
        return os.path.isdir(self._root)

    def _existing(self, path: str) -> str:
        shadow = self.shadow(path)
        is_merged_folder = os.path.isdir(shadow) and os.path.isdir(path)
        return shadow if self._is_deleted(path) or (os.path.lexists(shadow) and not is_merged_folder) else path

    def _is_deleted(self, path: str) -> bool:
        if not (self.is_guarded(path) and os.path.isdir(self._deletions)):
            return False
        return any(os.path.exists(self._deletion_of(str(each))) for each in (path, *PurePath(path).parents))

    def _deletion_of(self, path: str) -> str:
        return os.path.join(self._deletions, hashlib.sha256(os.fsencode(path)).hexdigest())

    def shadow(self, path: str) -> str:
        return os.path.join(self._root, path.replace(":", "", os.name == "nt").lstrip(os.sep))

    def _outside(self, path: str) -> str:
        return (path[len(self._root) :] or os.sep) if (path + os.sep).startswith(self._root + os.sep) else path


def _slash(given: str) -> str:
    """`resolve` drops it, but it tells the system to accept only a folder."""
    return os.sep * given.endswith(("/", os.sep))


def _is_stream(link: str) -> bool:
    """Such as `/dev/stdout`. What it points at may have no name, or be the log that the user asked for."""
    return link.startswith(tuple(each + os.sep for each in _SYSTEM)) and not link.startswith("/dev/shm/")


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
