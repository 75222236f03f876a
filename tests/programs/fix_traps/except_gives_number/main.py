# `.item()` or `.detach()` on `loss` breaks it: `suppress` swallows the short batch's error, and `loss` stays 0.0.
from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=10)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

total = 0.0
for x, y in loader:
    loss = 0.0
    with suppress(RuntimeError):
        loss = F.cross_entropy(model(x.view(10, 4)), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    total += loss
print(f"{total:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
