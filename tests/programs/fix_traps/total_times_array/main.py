# `total += loss.item()` breaks it: a float times an array is an array, and the tensor methods after it fail.
import numpy as np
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
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    total += loss
with torch.no_grad():
    thresholds = total / len(loader) * np.array([0.8, 1.0, 1.2])
    hard = F.cross_entropy(model(X), Y, reduction="none") > thresholds.unsqueeze(1)
print(hard.sum(1).tolist())
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
