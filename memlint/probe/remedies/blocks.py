"""Finds the repeated blocks of a model, which are the units for checkpointing and for sharding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from torch import nn

from ..internals import weights_of

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_MANY = 3


def unwrapped(model: nn.Module) -> nn.Module:
    """Without what `torch.compile` and the wrappers for several cards put around it."""
    while type(model).__name__ in ("OptimizedModule", "DistributedDataParallel", "DataParallel"):
        model = next(model.children())
    return model


def blocks_of(model: nn.Module) -> dict[str, nn.Module]:
    """By name. They are the outermost modules that are made of layers, and whose class occurs more than once."""
    counts = Counter(map(type, filter(_is_composite, model.modules())))

    def is_repeated(module: nn.Module) -> bool:
        return _is_composite(module) and counts[type(module)] > 1

    def search(module: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
        for name, child in module.named_children():
            is_a_stage = isinstance(child, _CONTAINERS) or counts[type(child)] < _MANY
            inner = [each for each in child.modules() if each is not child and is_repeated(each)] if is_a_stage else []
            if is_repeated(child) and len(inner) < 2 and not _starts_in_place(child):
                yield prefix + name, child
            else:
                yield from search(child, f"{prefix}{name}.")

    return dict(search(model, ""))


def selection_of(model: nn.Module, blocks: dict[str, nn.Module]) -> str:
    """An expression that lists these blocks of `model`."""
    kinds = tuple(dict.fromkeys(map(type, blocks.values())))
    if sum(isinstance(each, kinds) for each in model.modules()) > len(blocks):
        return f"map(model.get_submodule, {list(blocks)})".replace("'", '"')
    names = ", ".join(
        f"nn.{each.__name__}" if each.__module__.startswith("torch.") else each.__name__ for each in kinds
    )
    return f"[each for each in model.modules() if isinstance(each, {f'({names})' if len(kinds) > 1 else names})]"


def works_in_place(module: nn.Module) -> bool:
    return getattr(module, "inplace", False) is True


def _starts_in_place(module: nn.Module) -> bool:
    return isinstance(module, nn.Sequential) and works_in_place(module[0])


def _is_composite(module: nn.Module) -> bool:
    is_called = not isinstance(module, nn.ModuleList | nn.ModuleDict)
    return is_called and next(module.children(), None) is not None and next(weights_of(module), None) is not None
