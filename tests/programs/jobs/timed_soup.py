"""Train a surrogate for one cluster slot, then average its checkpoints."""
import time

import torch
import torch.nn.functional as F
from torch import nn

SLOT_SECONDS, CHECKPOINT_SECONDS = 2 * 3600, 300
layers = nn.ModuleList(nn.Linear(4096, 4096, device="cuda") for _ in range(24))
opt = torch.optim.AdamW(layers.parameters(), lr=1e-5)


def predict(x):
    for layer in layers:
        x = x + 0.1 * F.gelu(layer(x))
    return x


checkpoints = []
start = last = time.monotonic()
while time.monotonic() - start < SLOT_SECONDS:
    x = torch.randn(128, 4096, device="cuda")
    loss = F.mse_loss(predict(x), x.roll(1, 1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    if time.monotonic() - last >= CHECKPOINT_SECONDS:
        last = time.monotonic()
        checkpoints.append({k: v.clone() for k, v in layers.state_dict().items()})
        print(round(last - start), loss.item())

if checkpoints:
    soup = {k: sum(c[k] for c in checkpoints) / len(checkpoints) for k in checkpoints[0]}
    layers.load_state_dict(soup)
