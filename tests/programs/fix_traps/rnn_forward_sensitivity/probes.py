from contextlib import contextmanager

import torch
from torch.autograd import forward_ad


@contextmanager
def perturbed(state):
    with forward_ad.dual_level():
        yield forward_ad.make_dual(state, torch.ones_like(state))


def describe(value):
    primal, tangent = forward_ad.unpack_dual(value)
    return f"loss {primal:.3f}, sensitivity to the first state {tangent:.3f}"
