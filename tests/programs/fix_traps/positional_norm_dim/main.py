# `total += drift.item()` breaks it: the third argument of `torch.norm` is a dimension, so it is a vector.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

total = 0.0
for x, y in loader:
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
    drift = torch.norm(model(x), 2, 0)
    total += drift
print("collapsed classes", sum(int(flag) for flag in total < 2.5))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
