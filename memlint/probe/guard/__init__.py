"""Keeps a trial from changing files and from uploading. It guards against accidents, and is no sandbox."""

from __future__ import annotations

import os

from ..protocol import launcher_number
from . import downloads, native_files, renames, trackers, uploads
from .files import FileGuard
from .overlay import Overlay


def install(scratch: str) -> None:
    """Call this before torch is imported: NumPy and others keep the `open` that they find at their import."""
    uploads.install(scratch)
    trackers.install(scratch)
    is_mounted = os.path.exists(os.path.join(scratch, "mounted"))
    if is_mounted:
        renames.install()
        downloads.note_for_keeping(scratch)
    if not is_mounted or launcher_number("WORLD_SIZE", 1) > 1:
        guard = FileGuard(Overlay(scratch, within="/dev/shm" if is_mounted else None))
        guard.install()
        native_files.install(guard, scratch)
        if not is_mounted:
            native_files.move_compiler_caches(scratch)
            downloads.let_through(guard)
