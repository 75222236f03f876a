"""What git knows about a folder."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

# A repository's own settings can name a program for `fsmonitor`. Without that nothing is run, so any owner will do.
_LIST_FILES = ("git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", "ls-files", "-z")
_SET_BY_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


class GitIndex:
    def __init__(self) -> None:
        self._tracked: dict[Path, frozenset[str]] = {}
        self.failures: dict[Path, str] = {}
        """The repositories whose files git could not list, with the cause."""

    def tracks(self, path: Path) -> bool:
        """The file, or anything in the folder."""
        if (repository := repository_of(path.parent)) is None:
            return False
        if repository not in self._tracked:
            self._tracked[repository] = _with_folders(self._files_in(repository))
        return path.relative_to(repository).as_posix() in self._tracked[repository]

    def _files_in(self, repository: Path) -> list[str]:
        environment = {name: value for name, value in os.environ.items() if name not in _SET_BY_HOOKS}
        try:
            done = subprocess.run(
                _LIST_FILES, cwd=repository, env=environment, stdin=subprocess.DEVNULL, capture_output=True
            )
        except OSError as error:
            self.failures[repository] = error.strerror or str(error)
            return []
        if done.returncode:
            self.failures[repository] = os.fsdecode(done.stderr).partition("\n")[0]
        return os.fsdecode(done.stdout).split("\0")


def _with_folders(files: list[str]) -> frozenset[str]:
    found: set[str] = set()
    for name in files:
        while name and name not in found:
            found.add(name)
            name = name.rpartition("/")[0]
    return frozenset(found)
