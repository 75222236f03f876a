"""Runs the cycle collector over what a file's analysis left behind, and not over the trees that are kept."""

from __future__ import annotations

import gc

from memlint.analysis.module import Module
from memlint.analysis.workspace import Workspace


class Collector:
    def __init__(self, workspace: Workspace) -> None:
        self._dropped: list[Module] = []
        workspace.on_drop = self._dropped.append
        gc.disable()
        gc.freeze()

    def collect(self) -> None:
        """Only between files: an analysis may still use a tree that the workspace has let go."""
        while self._dropped:
            # The collector never looks at a tree again, so its cycles are cut by hand.
            for scope in self._dropped.pop().scopes:
                scope.parent = scope.definition = None
        gc.collect()

    def spare_what_exists(self) -> None:
        gc.freeze()
