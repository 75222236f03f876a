"""Where mounts are refused, sends what Python's own functions write, rename or delete to an overlay."""

from __future__ import annotations

import builtins
import errno
import io
import os
import pathlib
import shutil
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..patching import Function, replace, wrap
from .overlay import Overlay

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_REPLACING = os.O_CREAT | os.O_TRUNC
_ANSWERS_IN_KIND = ("listdir", "scandir", "readlink")
"""Given bytes, these answer with bytes, so their handlers get the path as it was given."""
_PATH_KEYWORDS = ("file", "path", "f", "filename", "name", "src", "dst")


class _State(threading.local):
    is_inside = False


class FileGuard:
    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self._state = _State()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        was_inside, self._state.is_inside = self._state.is_inside, True
        try:
            yield
        finally:
            self._state.is_inside = was_inside

    def redirected(self, path: str, *, writes: bool, keeps_content: bool) -> str:
        if self._state.is_inside:
            return path
        with self.lifted():
            if writes:
                return self.overlay.for_writing(path, keeps_content=keeps_content)
            return self.overlay.for_reading(path)

    def install(self) -> None:
        handlers: dict[str, Function] = {
            **dict.fromkeys(("stat", "statvfs", "access", "chdir", "getxattr", "listxattr"), self._read),
            **dict.fromkeys(("chmod", "chown", "utime", "truncate", "setxattr", "removexattr"), self._change),
            **dict.fromkeys(("remove", "unlink"), self._delete),
            **dict.fromkeys(("rename", "replace"), self._move),
            **dict.fromkeys(("mkdir", "mkfifo", "mknod"), self._make),
            "lstat": partial(self._read, follow=False),
            "readlink": self._read_link,
            "open": self._open_descriptor,
            "rmdir": self._remove_folder,
            "listdir": self._list,
            "scandir": self._scan,
            "symlink": self._link,
            "link": self._hard_link,
        }
        for name, handler in handlers.items():
            self._guard(os, name, handler, paths=2 if name in ("rename", "replace", "symlink", "link") else 1)
        self._guard(io, "open", self._open)
        self._guard(shutil, "rmtree", self._remove_tree)
        _rebind(builtins.open, io.open)
        replace(io, FileIO=_raw_file_class(self))
        if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10 binds these when it is imported
            replace(accessor, **{name: staticmethod(getattr(os, name)) for name in handlers if hasattr(accessor, name)})
            replace(accessor, open=staticmethod(io.open))

    def _guard(self, owner: object, name: str, handler: Function, paths: int = 1) -> None:
        def guarded(original: Function, *args: Any, **kwargs: Any) -> Any:
            if self._state.is_inside:
                return original(*args, **kwargs)
            if len(args) < paths:
                args = (*args, *(kwargs.pop(each) for each in _PATH_KEYWORDS if each in kwargs)) or (os.curdir,)
            if not all(isinstance(each, str | bytes | os.PathLike) and os.fspath(each) for each in args[:paths]):
                return original(*args, **kwargs)
            folders = [kwargs.pop(each, None) for each in (("dir_fd",) if paths == 1 else ("src_dir_fd", "dst_dir_fd"))]
            named = [
                os.path.join(_folder(folder), os.fsdecode(each)) for folder, each in zip(folders, args, strict=False)
            ]
            if name in _ANSWERS_IN_KIND:
                named = [_in_kind(args[0], named[0])]
            with self.lifted():
                return handler(original, *named, *args[paths:], **kwargs)

        original = getattr(owner, name, None)
        wrap(owner, name, guarded)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(getattr(owner, name))

    def _read(self, original: Function, path: str, *args: Any, follow: bool = True, **kwargs: Any) -> Any:
        return original(
            self.overlay.for_reading(path, follow=follow and kwargs.get("follow_symlinks", True)), *args, **kwargs
        )

    def _read_link(self, original: Function, path: str | bytes) -> Any:
        return original(_in_kind(path, self.overlay.for_reading(os.fsdecode(path), follow=False)))

    def _change(self, original: Function, path: str, *args: Any, **kwargs: Any) -> Any:
        return original(self.overlay.for_writing(path, keeps_content=True), *args, **kwargs)

    def _open(self, original: Function, path: str, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener") is not None:  # it calls `os.open`, which is guarded
            self._state.is_inside = False
            return original(path, mode, *args, **kwargs)
        if set(mode).isdisjoint("wax+"):
            return original(self.overlay.for_reading(path), mode, *args, **kwargs)
        return original(self.overlay.for_writing(path, keeps_content="w" not in mode), mode, *args, **kwargs)

    def _open_descriptor(self, original: Function, path: str, flags: int, *args: Any, **kwargs: Any) -> Any:
        if flags & _WRITING_FLAGS:
            return original(
                self.overlay.for_writing(path, keeps_content=flags & _REPLACING != _REPLACING), flags, *args, **kwargs
            )
        return original(self.overlay.for_reading(path), flags, *args, **kwargs)

    def _make(self, original: Function, path: str, *args: Any, **kwargs: Any) -> Any:
        return original(self._new(path), *args, **kwargs)

    def _link(self, original: Function, source: str, path: str, *args: Any, **kwargs: Any) -> Any:
        return original(source, self._new(path), *args, **kwargs)

    def _hard_link(self, original: Function, source: str, path: str, **kwargs: Any) -> None:
        shutil.copy2(self.overlay.for_reading(source), self._new(path))

    def _new(self, path: str) -> str:
        if self.overlay.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        return self.overlay.for_writing(path, keeps_content=False, follow=False)

    def _delete(self, original: Function, path: str) -> None:
        if stat.S_ISDIR(os.lstat(self.overlay.for_reading(path, follow=False)).st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        self.overlay.delete(path)

    def _remove_folder(self, original: Function, path: str) -> None:
        if self.overlay.names_in(path):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
        self.overlay.delete(path)

    def _remove_tree(
        self, original: Function, path: str, ignore_errors: bool = False, *args: Any, **kwargs: Any
    ) -> None:
        found = self.overlay.for_reading(path.rstrip(os.sep) or path, follow=False)
        if os.path.isdir(found) and not os.path.islink(found):
            self.overlay.delete(path)
        else:
            original(found, ignore_errors, *args, **kwargs)  # it refuses, in the way that was asked for

    def _move(self, original: Function, source: str, destination: str) -> None:
        is_guarded = any(
            self.overlay.is_guarded(self.overlay.resolve(each, follow=False)) for each in (source, destination)
        )
        (self.overlay.move if is_guarded else original)(source, destination)

    def _list(self, original: Function, path: str | bytes) -> Any:
        names = self._merged_names(path)
        return original(path) if names is None else names

    def _scan(self, original: Function, path: str | bytes) -> Any:
        names = self._merged_names(path)
        return original(path) if names is None else _Entries(_Entry(path, name) for name in names)

    def _merged_names(self, path: str | bytes) -> list[Any] | None:
        """None where the overlay has no say in the answer."""
        folder = os.fsdecode(path)
        if not self.overlay.has_changes_in(folder):
            return None
        return [_in_kind(path, each) for each in self.overlay.names_in(folder)]


def _raw_file_class(guard: FileGuard) -> type:
    original = io.FileIO

    class Kind(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, original) if cls is FileIO else super().__instancecheck__(value)

    class FileIO(original, metaclass=Kind):  # type: ignore[misc, valid-type]
        def __init__(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
            if not isinstance(file, int):
                writes = not set(mode).isdisjoint("wax+")
                file = guard.redirected(os.fsdecode(file), writes=writes, keeps_content="w" not in mode)
            super().__init__(file, mode, *args, **kwargs)

    return FileIO


def _in_kind(given: Any, name: str) -> Any:
    return os.fsencode(name) if isinstance(os.fspath(given), bytes) else name


def _rebind(original: object, replacement: object) -> None:
    """In `builtins`, and in modules such as `bz2` that hold it under a name of their own."""
    for module_name, module in list(sys.modules.items()):
        if module_name != "_io":  # the import system's
            names = [name for name, value in getattr(module, "__dict__", {}).items() if value is original]
            replace(module, **dict.fromkeys(names, replacement))


def _folder(descriptor: int | None) -> str:
    return "" if descriptor is None else os.path.realpath(f"/dev/fd/{descriptor}")


class _Entry:
    """What `os.scandir` yields, for a folder that lies partly in the overlay."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)


class _Entries:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = iter(list(entries))

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *details: object) -> None:
        pass

    def close(self) -> None:
        pass
