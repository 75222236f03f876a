"""Runs the cycle collector over what a file's analysis left behind, and not over the trees that are kept."""

from __future__ import annotations

import gc

from memlint.analysis.workspace import Workspace

_DROPPED_BEFORE_FULL_COLLECTION = 6_000_000
"""Characters of source whose trees the workspace has let go."""


class Collector:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        gc.disable()
        gc.freeze()

    def collect(self) -> None:
        if self._workspace.dropped_characters > _DROPPED_BEFORE_FULL_COLLECTION:
            self._workspace.dropped_characters = 0
            gc.unfreeze()
        gc.collect()

    def spare_what_exists(self) -> None:
        gc.freeze()
