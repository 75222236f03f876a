"""Distil a teacher's features into a student."""
import functools

import torch
import torch.nn.functional as F
from torch import nn

batches = torch.randn(64_000, 128).split(128)
teacher = nn.Sequential(nn.Linear(128, 1024), nn.GELU(), nn.Linear(1024, 8192)).cuda().eval()
student = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 8192)).cuda()
opt = torch.optim.AdamW(student.parameters())


@functools.cache
@torch.no_grad()
def target(index):
    return teacher(batches[index].cuda())


for step in range(60_000):
    index = step % len(batches)
    loss = F.mse_loss(student(batches[index].cuda()), target(index))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
