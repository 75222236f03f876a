"""An overlay mount may refuse a rename that the disk would take: of a folder, or from one overlay to another."""

from __future__ import annotations

import errno
import os
import pathlib
import shutil
from typing import Any

from ..patching import Function, replace, wrap


def install() -> None:
    for name in ("rename", "replace"):
        wrap(os, name, _rename)
        if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10 binds these when it is imported
            replace(accessor, **{name: staticmethod(getattr(os, name))})


def _rename(original: Function, src: Any, dst: Any, **folders: Any) -> None:
    try:
        original(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or folders:
            raise
        if os.path.isdir(src) and not os.path.islink(src):
            if os.path.lexists(dst):
                os.rmdir(dst)
            shutil.copytree(src, dst, symlinks=True)
            shutil.rmtree(src)
        else:
            if os.path.lexists(dst):
                os.unlink(dst)
            shutil.copy2(src, dst, follow_symlinks=False)
            os.unlink(src)
