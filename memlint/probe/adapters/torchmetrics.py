"""Each call of a metric clones all that it has stored, also the references that stand for the skipped steps."""

from __future__ import annotations

from typing import Any

import torch

from ..patching import Function
from .fitting import Adapter


def install(adapter: Adapter) -> None:
    adapter.wrap("torchmetrics.metric:Metric._copy_state_dict", _copy_each_tensor_once)


def _copy_each_tensor_once(original: Function, metric: Any) -> Any:
    lists = {name: items for name, items in metric.metric_state.items() if type(items) is list}
    distinct = {name: {id(each): each for each in items} for name, items in lists.items()}
    vars(metric).update({name: list(items.values()) for name, items in distinct.items()})
    try:
        copies = original(metric)
    finally:
        vars(metric).update(lists)
    for name, items in lists.items():
        copy_of = dict(zip(distinct[name], copies[name], strict=True))
        copies[name] = [copy_of[id(each)] for each in items]
    if repeated := sum(_size(items) - _size(distinct[name].values()) for name, items in lists.items()):
        torch.empty(repeated, dtype=torch.uint8, device=metric.device)  # the clones that were not made
    return copies


def _size(items: Any) -> int:
    return sum(each.nbytes for each in items if isinstance(each, torch.Tensor))
