# .item() breaks it: the summary walks the meter's fields and calls .item() on them itself.
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class HistoryMeter:
    def __init__(self):
        self.values, self.counts = [], []

    def update(self, val, n=1):
        self.values.append(val)
        self.counts.append(n)


def summary(meter):
    values, counts = vars(meter).values()
    return f"episode loss {np.average([value.item() for value in values], weights=counts):.3f}"


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = HistoryMeter()
for x, y in loader:
    embedded = model(x)
    loss = F.cross_entropy(embedded @ embedded[:3].t(), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.update(loss, len(x))
print(summary(losses))
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
