import torch

from history import NAME, \
    losses


def report():
    print(NAME, f"{torch.stack(losses).mean():.3f}")
