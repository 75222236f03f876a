"""A tree as bytes, which load several times faster than its source parses."""

from __future__ import annotations

import builtins
import io
import pickle
import zlib
from collections.abc import Callable
from operator import attrgetter
from types import MappingProxyType
from typing import Any

from memlint.source import nodes as n

_CLASSES = [each for each in vars(n).values() if isinstance(each, type) and issubclass(each, n.Node | n.Scope | n.Tree)]
_ALLOWED: dict[tuple[str, str], object] = {
    ("builtins", "Ellipsis"): builtins.Ellipsis,
    **{(n.__name__, each.__name__): each for each in _CLASSES},
}


class _TreeReader(pickle.Unpickler):
    """It builds nothing but nodes, so that a planted file cannot run code."""

    def find_class(self, module: str, name: str) -> object:
        return _ALLOWED[module, name]


def _as_call_of_its_class(node_class: type[n.Node]) -> Callable[[Any], Any]:
    fields = attrgetter(*node_class.__dataclass_fields__)
    return lambda node: (node_class, fields(node))


class _TreeWriter(pickle.Pickler):
    """Pickle's own way with slots builds a dict for each node, which takes three times as long."""

    dispatch_table = MappingProxyType(
        {each: _as_call_of_its_class(each) for each in _CLASSES if issubclass(each, n.Node)}
    )


def packed(tree: n.Tree) -> bytes:
    _TreeWriter(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(tree)
    return zlib.compress(data.getvalue(), 1)


def unpacked(data: bytes) -> n.Tree | None:
    try:
        tree = _TreeReader(io.BytesIO(zlib.decompress(data))).load()
    except Exception:  # pickle documents no narrower set
        return None
    return tree if isinstance(tree, n.Tree) else None
