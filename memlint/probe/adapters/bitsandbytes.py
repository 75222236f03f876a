"""Its operations have meta kernels, so only its paged memory needs a stand-in."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ..patching import Function, returning
from .fitting import Adapter


def install(adapter: Adapter) -> None:
    adapter.wrap("bitsandbytes.functional:get_paged", partial(_paged, adapter), takes=["dtype", "device"])
    adapter.wrap("bitsandbytes.functional:prefetch_tensor", returning(None))
    adapter.wrap("bitsandbytes.functional:fill", returning(None))
    adapter.check_before("bitsandbytes.optim.optimizer:Optimizer8bit.__init__")


def _paged(adapter: Adapter, original: Function, *shape: int, dtype: Any = torch.float32, device: Any = None) -> Any:
    adapter.tell("The paged optimizer's state is not counted: the driver moves it to the host when the card is full.")
    state = adapter.kernels.shapes.like(torch.empty(shape, device="meta"), dtype)
    state.is_paged, state.page_deviceid = True, getattr(device, "index", 0)
    return state
