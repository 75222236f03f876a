"""Adapts a library at the moment the script imports it, so that the probe imports nothing that the script does not."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from . import places

Adapter = Callable[[Any], None]
_IMPORTING_TORCH = frozenset(
    [
        "accelerate",
        "bitsandbytes",
        "deepspeed",
        "diffusers",
        "fastai",
        "keras",
        "lightning",
        "pytorch_lightning",
        "safetensors",
        "timm",
        "transformers",
    ]
)
_waiting: dict[str, list[Adapter]] = {}
_executing: set[str] = set()
_finding: set[str] = set()


def when_imported(name: str, adapter: Adapter) -> None:
    if sys.modules.get(name) is not None and name not in _executing:
        adapter(sys.modules[name])
        return
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _waiting.setdefault(name, []).append(adapter)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        # In a child, the probe is set up in the middle of importing whichever library imports torch.
        may_lead_to_torch = "torch" in _waiting and name.partition(".")[0] in _IMPORTING_TORCH
        if name in _finding or not (name in _waiting or may_lead_to_torch):
            return None
        _finding.add(name)  # another finder may start the search over
        try:
            others = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        finally:
            _finding.remove(name)
        if spec is not None and _is_the_users_namesake(spec):
            return spec
        if spec is not None and (execute := getattr(spec.loader, "exec_module", None)) is not None:

            def execute_and_adapt(module: Any) -> None:
                _executing.add(module.__name__)
                try:
                    execute(module)
                finally:
                    _executing.discard(module.__name__)
                for adapter in _waiting.pop(module.__name__, ()):
                    adapter(module)

            setattr(spec.loader, "exec_module", execute_and_adapt)  # noqa: B010
        return spec


def _is_the_users_namesake(spec: ModuleSpec) -> bool:
    """Such as a `lightning.py` beside the script. The libraries themselves are packages."""
    is_one_file = "." not in spec.name and spec.submodule_search_locations is None and spec.has_location
    return is_one_file and places.is_users(spec.origin or "")
