import torch

from history import*


def report():
    print(NAME, f"{torch.stack(losses).mean():.3f}")
