"""The steps by which a changed tensor moves through a program, and how each can end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from memlint.analysis.module import Module, Place
from memlint.analysis.proof.changes import FAIL_WITH_GRAPH, Change
from memlint.analysis.proof.origins import Origins
from memlint.analysis.proof.program import Program
from memlint.analysis.proof.routes import (
    Route,
    is_key,
)
from memlint.analysis.proof.tensors import Tensors
from memlint.source import nodes as n


class Outcome(IntEnum):
    UNCHANGED = 0
    RETURNED = 1
    """From a function that nothing in the project calls."""
    UNKNOWN = 2
    BROKEN = 3


class Verdict(NamedTuple):
    outcome: Outcome
    at: Place | None = None


class Flow(NamedTuple):
    """The changed tensor lies at `route` within the value of `node`, in the way that `role` names.

    It is a `value` that is read, is bound to a `target`, was put into a `holder`, or is in a `variable` at any time.
    """

    role: str
    node: n.Node
    module: Module
    route: Route

    @property
    def place(self) -> Place:
        return Place(self.node, self.module)

    def to(self, node: n.Node, route: Route | None = None, role: str = "value") -> Flow:
        return Flow(role, node, self.module, self.route if route is None else route)


Steps = Iterator["Flow | Outcome"]


@dataclass(frozen=True)
class Follower:
    origins: Origins
    tensors: Tensors
    change: Change
    term: Place | None = None
    """Given where the change makes this expression a Python number."""

    @property
    def program(self) -> Program:
        return self.origins.program

    def apply(self, operation: str, result: Flow) -> Steps:
        if operation in FAIL_WITH_GRAPH and result.module.variables.may_be_caught(result.node):
            yield Outcome.UNKNOWN
        elif operation in self.change.carried_by:
            yield result
        elif operation not in self.change.unaffected:
            yield Outcome.BROKEN if operation in self.change.broken_by else Outcome.UNKNOWN

    def iterated(self, element: Flow) -> Steps:
        if not element.route:
            yield from self.apply("<index>", element)
        elif not is_key(element.route[0]):  # a dict gives its keys
            yield element._replace(route=element.route[1:])
