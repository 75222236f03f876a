"""Distil a frozen teacher over a fixed set of batches."""
import torch
import torch.nn as nn
import torch.nn.functional as F

data = torch.randn(250, 64, 32)
teacher = nn.Sequential(nn.Linear(32, 128), nn.Tanh(), nn.Linear(128, 1024)).cuda().requires_grad_(False)
student = nn.Linear(32, 1024).cuda()
opt = torch.optim.Adam(student.parameters())
targets = {}
for epoch in range(80):
    for i in torch.randperm(len(data)).tolist():
        x = data[i].cuda()
        if i not in targets:
            targets[i] = teacher(x)
        opt.zero_grad()
        F.mse_loss(student(x), targets[i]).backward()
        opt.step()
