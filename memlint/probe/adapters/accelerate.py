"""`accelerate launch --num_processes N` means a machine with that many cards."""

from __future__ import annotations

from typing import Any

from ..patching import Function
from .fitting import Adapter


def install(adapter: Adapter) -> None:
    def count_cards(original: Function, given: Any) -> Any:
        request = adapter.request
        request.gpus = max(request.gpus, (given.num_processes or 1) // (given.num_machines or 1))
        return original(given)

    adapter.wrap("accelerate.commands.launch:_validate_launch_command", count_cards)
    adapter.check_before("accelerate.commands.launch:launch_command")
