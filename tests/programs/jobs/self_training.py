"""Supervised training with a confidence monitor on unlabelled data."""
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn


@dataclass
class Config:
    steps: int = 40_000
    burn_in: float = 0.2


def train(cfg):
    model = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 10)).cuda()
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    confidence = []
    for step in range(cfg.steps):
        x = torch.randn(32, 64, device="cuda")
        loss = F.cross_entropy(model(x), x[:, :10].argmax(1))
        opt.zero_grad()
        loss.backward()
        opt.step()
        if step / cfg.steps >= cfg.burn_in:
            unlabelled = torch.randn(256, 64, device="cuda")
            confidence.append(model(unlabelled).softmax(1).amax(1).mean())
    print(torch.stack(confidence).mean().item())


train(Config())
