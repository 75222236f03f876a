import torch

from common import NAME, curve


def report():
    print(NAME, f"{torch.stack(curve).mean():.3f}")
