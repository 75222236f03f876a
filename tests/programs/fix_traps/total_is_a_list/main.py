# `total += loss.item()` breaks it: an option makes the total a list, which `+=` extends by the loss's elements.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Stats:
    def __init__(self, **overrides):
        self.total = 0.0
        for name, value in overrides.items():
            setattr(self, name, value)


stats = Stats(total=[])
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y).unsqueeze(0)
    loss.backward()
    opt.step()
    stats.total += loss
print(len(stats.total))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
