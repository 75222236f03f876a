"""DeepSpeed is not modelled, so the trace ends where it takes over, and the answer is `unknown`."""

from __future__ import annotations

from typing import Any

from ..patching import Function
from .fitting import Adapter

_REASON = (
    "DeepSpeed's engine and its compiled kernels are not modelled. FSDP shards as ZeRO 3 does, so estimate the job "
    "with that for a guide."
)


def install(adapter: Adapter) -> None:
    def refuse(original: Function, *args: Any, **kwargs: Any) -> Any:
        adapter.tell(_REASON, "blocks")
        raise SystemExit(0)

    if adapter.request.estimate:
        for each in ("deepspeed:initialize", "deepspeed:init_inference", "deepspeed:init_distributed"):
            adapter.wrap(each, refuse)
