"""cuDNN's recurrent layers, which keep one reserve for backward in place of each time step's tensors."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from .. import internals
from ..patching import Function, replace, returning, wrap
from ..trace import HOST
from .fused import Fused
from .kernels import Kernels

_RESERVE = {"lstm": 5, "gru": 5, "rnn_tanh": 1, "rnn_relu": 1}
"""For each layer and direction, in sizes of its output."""
_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def install(kernels: Kernels) -> None:
    replace(torch.nn.RNNBase, flatten_parameters=returning(None))
    for kind in _RESERVE:
        wrap(internals.FUNCTIONS, kind, partial(_layers, kernels, kind))


def _layers(kernels: Kernels, kind: str, original: Function, x: torch.Tensor, *args: Any) -> Any:
    card = kernels.tracker.card_of(x)
    if card == HOST:
        return original(x, *args)
    is_packed = not isinstance(args[2], bool)
    batch_sizes, (state, weights, *settings) = args[:is_packed], args[is_packed:]
    _, layers, dropout, is_training, is_bidirectional = settings[:5]
    states = list(state) if kind == "lstm" else [state]
    if torch.is_autocast_enabled("cpu"):  # always to float16, whichever dtype was asked for
        x, states, weights = x.half(), [each.half() for each in states], [each.half() for each in weights]
    directions, count = 1 + is_bidirectional, len(states)
    unit = x.numel() // x.shape[-1] * states[-1].shape[-1] * directions * x.element_size()
    reserve = unit * (_RESERVE[kind] * layers + (layers - 1) * (1 + (dropout > 0)))
    scratch = unit * (_GATES[kind] + 2)

    def compute(x: torch.Tensor, *rest: torch.Tensor) -> list[torch.Tensor]:
        wide = [each.float() if each.element_size() < 4 else each for each in (x, *rest)]
        given = tuple(wide[1 : 1 + count]) if kind == "lstm" else wide[1]
        return [each.to(x.dtype) for each in original(wide[0], *batch_sizes, given, wide[1 + count :], *settings)]

    kernels.use_cublas(card)
    return Fused(
        kind,
        compute,
        lambda: [x.new_empty(*x.shape[:-1], states[0].shape[-1] * directions), *map(torch.empty_like, states)],
        kept_bytes=[reserve] if is_training else [],
        forward_scratch=[scratch],
        backward_scratch=[scratch],
    ).run(kernels, x, *states, *weights)
