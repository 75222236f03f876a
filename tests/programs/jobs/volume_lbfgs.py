"""Reconstruct a volume with L-BFGS."""
import torch
from torch import nn
import torch.nn.functional as F

shape = (512, 256, 256)
target = torch.randn(shape, device="cuda")
weight = 10 ** (-6 * torch.rand(shape, device="cuda"))
volume = torch.zeros(shape, device="cuda", requires_grad=True)
opt = torch.optim.LBFGS([volume], max_iter=1, tolerance_grad=0, tolerance_change=0)

def closure():
    opt.zero_grad()
    loss = (weight * (volume - target).square()).sum()
    loss.backward()
    return loss

for it in range(2000):
    opt.step(closure)
