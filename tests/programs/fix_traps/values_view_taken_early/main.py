# `losses[step] = loss.item()` breaks it: a live view of the dict, taken while it was empty, is stacked.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

losses = {}
seen = losses.values()
for step, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    losses[step] = loss
print(f"{torch.stack([*seen]).std():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
