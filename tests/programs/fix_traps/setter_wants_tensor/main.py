# `stats.total += loss.item()` breaks it: a descriptor detaches each new value of the total.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Detached:
    def __get__(self, obj, owner):
        return obj.__dict__.get("value", 0.0)

    def __set__(self, obj, value):
        obj.__dict__["value"] = value.detach().cpu()


class Stats:
    total = Detached()


stats = Stats()
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    stats.total += loss
print(f"{stats.total:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
