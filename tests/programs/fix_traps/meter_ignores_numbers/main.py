# `meter.update(loss.item())` breaks it: the meter dispatches on type, and takes a float as a step time.
import functools

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Meter:
    def __init__(self):
        self.losses, self.seconds = [], 0.0

    @functools.singledispatchmethod
    def update(self, value):
        self.losses.append(value)

    @update.register
    def _(self, value: float):
        self.seconds += value


meter = Meter()
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    meter.update(loss)
print(len(meter.losses), f"{meter.seconds:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
