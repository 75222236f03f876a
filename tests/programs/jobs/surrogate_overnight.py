"""Sample a Bayesian surrogate with SGLD for the length of a cluster allocation."""
import copy
import time

import torch
from torch import nn

BUDGET_S, THINNING_S, LR = 6 * 3600, 10 * 60, 1e-4
layers = [nn.Linear(64, 4096), nn.ReLU()]
for _ in range(8):
    layers += [nn.Linear(4096, 4096), nn.ReLU()]
model = nn.Sequential(*layers, nn.Linear(4096, 1)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=LR, weight_decay=1e-4)

posterior = []
started = last_sample = time.monotonic()
while time.monotonic() - started < BUDGET_S:
    x = torch.randn(512, 64, device="cuda")
    loss = nn.functional.mse_loss(model(x), x.sin().mean(1, keepdim=True))
    loss.backward()
    opt.step()
    opt.zero_grad()
    with torch.no_grad():
        for p in model.parameters():
            p.add_(torch.randn_like(p), alpha=(2 * LR / 1e7) ** 0.5)
    if time.monotonic() - last_sample >= THINNING_S:
        posterior.append(copy.deepcopy(model).requires_grad_(False))
        last_sample = time.monotonic()
        print("loss", loss.item())

with torch.no_grad():
    x = torch.randn(1024, 64, device="cuda")
    draws = torch.stack([member(x) for member in [model, *posterior]])
print("predictive spread", draws.std(0).mean().item())
