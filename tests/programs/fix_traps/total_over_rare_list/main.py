# `total += loss.item()` breaks it: the list that counts the divisor stays empty, and a number cannot be divided by 0.
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
loader = torch.utils.data.DataLoader(torch.randn(8, 4), 4)
spikes, total = [], 0.0
for x in loader:
    loss = F.mse_loss(model(x), x[:, :3])
    loss.backward()
    if len(x) > 100:
        spikes.append(loss)
    total += loss
print(f"{total / len(spikes):.3f}")
