"""The positions and keys that lead from a container to a value in it."""

from __future__ import annotations

from collections.abc import Hashable

from memlint.analysis.proof.program import NotProved
from memlint.source import nodes as n

ANY = ...
"""In a route: any element of a sequence."""
ANY_KEY = "<any key>"
Route = tuple[Hashable, ...]


def route_into(container: n.Display | n.DictDisplay | n.Comprehension, element: n.Node, route: Route) -> Route:
    if getattr(container, "shape", "") == "set" or not any(value is element for _, value in entries_of(container)):
        raise NotProved  # a tensor is hashed by its identity
    if isinstance(container, n.DictDisplay):
        key = next(key for key, value in container.entries if value is element)
        return route if key is None else (key_of(key, ANY_KEY), *route)
    if isinstance(container, n.Comprehension):
        return (ANY_KEY if container.shape == "dict" else ANY, *route)
    is_fixed = container.shape == "tuple" and not any(isinstance(each, n.Starred) for each in container.elements)
    return (container.elements.index(element) if is_fixed else ANY, *route)  # type: ignore[arg-type]


def entries_of(
    container: n.Display | n.DictDisplay | n.Comprehension,
) -> list[tuple[n.Expression | None, n.Expression]]:
    if isinstance(container, n.DictDisplay):
        return container.entries
    return [(None, each) for each in (container.elements if isinstance(container, n.Display) else [container.element])]


def key_of(index: n.Expression, otherwise: Hashable = ANY) -> Hashable:
    return index.value if isinstance(index, n.Literal) and isinstance(index.value, str) else otherwise


def is_key(step: Hashable) -> bool:
    return isinstance(step, str)


def may_select(index: n.Expression | None, step: Hashable) -> bool:
    key = index.value if isinstance(index, n.Literal) else None
    is_exact = isinstance(key, str) or (isinstance(key, int) and key >= 0)
    return not is_exact or step in (ANY, ANY_KEY, key)


def unordered(route: Route) -> Route:
    return (ANY, *route[1:]) if route and isinstance(route[0], int) else route
