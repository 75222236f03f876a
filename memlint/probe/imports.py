"""Adapts a library at the moment the script imports it, so that the probe imports nothing that the script does not."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

Adapter = Callable[[Any], None]
_waiting: dict[str, list[Adapter]] = {}


def when_imported(name: str, adapter: Adapter) -> None:
    if sys.modules.get(name) is not None:
        adapter(sys.modules[name])
        return
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _waiting.setdefault(name, []).append(adapter)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        adapters = _waiting.pop(name)  # another finder may start the search over
        try:
            others = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        finally:
            _waiting[name] = adapters
        if spec is not None and (execute := getattr(spec.loader, "exec_module", None)) is not None:

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                for adapter in _waiting.pop(module.__name__, ()):
                    adapter(module)

            setattr(spec.loader, "exec_module", execute_and_adapt)  # noqa: B010
        return spec
