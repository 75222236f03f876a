# `stats.total += loss.item()` breaks it: the report finds the tensor fields through `vars`.
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

stats = SimpleNamespace(total=0.0, steps=0)
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    stats.total += loss
    stats.steps += 1
for name, value in vars(stats).items():
    if torch.is_tensor(value):
        print(f"{name} {value:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
