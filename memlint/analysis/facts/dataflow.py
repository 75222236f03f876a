"""The facts that follow from the trace alone, and on which the others build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from memlint.analysis.context import Loop, Root
from memlint.analysis.events import Call, Event, Trace
from memlint.analysis.facts.autograd import Autograd
from memlint.analysis.facts.devices import Devices
from memlint.analysis.facts.escapes import Escapes
from memlint.analysis.facts.loops import Loops
from memlint.analysis.facts.optimizers import Optimizers
from memlint.analysis.facts.roles import Roles
from memlint.analysis.facts.sizes import Sizes
from memlint.analysis.project import Project
from memlint.analysis.syntax import Syntax
from memlint.analysis.values import Instance, Value
from memlint.models.schema import Tag

_Event = TypeVar("_Event", bound=Event)


class Dataflow:
    def __init__(self, project: Project, trace: Trace) -> None:
        self.project, self.module, self.index, self.trace = project, project.home, project.index, trace
        self.roles = roles = Roles(project.index)
        self.autograd = Autograd(trace, roles)
        self.escapes = Escapes(trace, roles, project.index)
        self.loops = Loops(trace, roles)
        self.sizes = Sizes(trace, roles)
        self.devices = Devices(trace)
        self.optimizers = Optimizers(trace, roles)
        self.syntax = Syntax(project.home, project.library, trace)
        self._tagged: dict[Tag, list[Call]] = {}

    def calls(self, *names: str, inside: Loop | Root | None = None) -> list[Call]:
        """The calls of these library functions that were reached."""
        found = self._named(list(dict.fromkeys(each.rpartition(".")[2] for each in names)), inside)
        return [each for each in found if each.name in names]

    def method_calls(self, *names: str, inside: Loop | Root | None = None) -> list[Call]:
        """The same, for methods of objects that are not the project's."""
        return [each for each in self._named(names, inside) if each.method]

    def calls_tagged(self, tag: Tag) -> list[Call]:
        if tag not in self._tagged:
            self._tagged[tag] = counted(
                [each for each in self.trace.named(*self.trace.calls) if tag in each.model.tags]
            )
        return self._tagged[tag]

    def has_tag(self, value: Value, tag: Tag) -> bool:
        """From the call that made it, or from a base class."""
        bases = value.of.outside_bases if isinstance(value, Instance) else ()
        return any(tag in each.tags for each in (value.model, *map(self.project.library.call, bases)))

    def _named(self, names: Sequence[str], inside: Loop | Root | None) -> list[Call]:
        return counted(self.trace.named(*names) if inside is None else self.trace.named_inside(inside, *names))


def counted(events: Sequence[_Event]) -> list[_Event]:
    """Without those of runs that only set something up, or that callers have replaced."""
    return [each for each in events if each.context.root.counts]
