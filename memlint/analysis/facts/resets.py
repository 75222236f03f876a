"""Whether anything in the project empties a holder that lives as long as its object."""

from __future__ import annotations

from memlint.analysis.context import Frame, Site
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.retention import Retention, with_tables
from memlint.source import nodes as n

_EMPTYING = frozenset({"clear", "pop", "popleft", "detach_", "data", "zero_"})


def is_ever_reset(flow: Dataflow, kept: Retention) -> bool:
    """True if anything but a constructor empties, replaces or detaches the holder."""
    if not flow.trace.removed.keys().isdisjoint([*kept.contents, *with_tables(kept.contents[0])]):
        return True
    for cell in kept.cells:
        if isinstance(cell.holder, Frame):
            if len({write.node for write in cell.writes}) > 1 or cell.key in cell.holder.module.shared_variables:
                return True
        elif isinstance(cell.key, str) and _is_attribute_reset(flow, cell.key, kept.site):
            return True
    return not kept.cells


def _is_attribute_reset(flow: Dataflow, name: str, apart_from: Site) -> bool:
    around = apart_from.module.definitions_around(apart_from.node)
    classes = [each for each in around if isinstance(each, n.Class)][-1:]
    family = tuple(each for owner in classes for each in (owner.name.name, *map(n.last_name, owner.bases)))
    function = around[-1] if around else None
    for path, scope in flow.index.resetting(name, family):
        is_own = function is not None and (path, scope.name, scope.owner) == (
            apart_from.module.path,
            function.name.name,
            classes[0].name.name if classes else "",
        )
        if not is_own or (function is not None and _resets_elsewhere(function, name, apart_from)):
            return True
    return False


def _resets_elsewhere(function: n.Node, name: str, apart_from: Site) -> bool:
    """In another statement of the function that fills it."""
    own = apart_from.module.statement_at(apart_from.node)
    for node in (each for each in n.descendants(function) if not own.contains(each)):
        if isinstance(node, n.Assign):
            targets = [part for each in node.targets for part in getattr(each, "elements", [each])]
        elif isinstance(node, n.Delete):
            targets = [node.target.base if isinstance(node.target, n.Subscript) else node.target]
        else:
            targets = [node.base] if isinstance(node, n.Attribute) and node.name in _EMPTYING else []
        if any(isinstance(each, n.Attribute) and each.name == name for each in targets):
            return True
    return False
