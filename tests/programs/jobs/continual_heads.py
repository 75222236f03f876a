"""Continual learning over a stream of tasks with one head each."""
import torch
from torch import nn
import torch.nn.functional as F


def stream(tasks, steps):
    for task in range(tasks):
        for _ in range(steps):
            yield task, torch.randn(64, 256, device="cuda"), torch.randint(32768, (64,), device="cuda")


trunk = nn.Sequential(nn.Linear(256, 1024), nn.ReLU()).cuda()
heads = nn.ModuleList(nn.Linear(1024, 32768, device="cuda") for _ in range(64))
opt = torch.optim.Adam([*trunk.parameters(), *heads.parameters()], lr=1e-3, fused=True)
for task, x, y in stream(len(heads), 800):
    opt.zero_grad(set_to_none=False)
    F.cross_entropy(heads[task](trunk(x)), y).backward()
    opt.step()
