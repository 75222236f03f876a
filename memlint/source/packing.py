"""A tree as bytes, which load several times faster than its source parses."""

from __future__ import annotations

import builtins
import io
import pickle
import zlib

from memlint.source import nodes as n

_ALLOWED: dict[tuple[str, str], object] = {
    ("builtins", "Ellipsis"): builtins.Ellipsis,
    **{
        (n.__name__, name): each
        for name, each in vars(n).items()
        if isinstance(each, type) and issubclass(each, n.Node | n.Scope | n.Tree)
    },
}


class _TreeReader(pickle.Unpickler):
    """It builds nothing but nodes, so that a planted file cannot run code."""

    def find_class(self, module: str, name: str) -> object:
        return _ALLOWED[module, name]


def packed(tree: n.Tree) -> bytes:
    return zlib.compress(pickle.dumps(tree, pickle.HIGHEST_PROTOCOL), 1)


def unpacked(data: bytes) -> n.Tree | None:
    try:
        tree = _TreeReader(io.BytesIO(zlib.decompress(data))).load()
    except Exception:  # pickle documents no narrower set
        return None
    return tree if isinstance(tree, n.Tree) else None
