# `meter.update(loss.item())` breaks it: the meter smooths its argument in place, and the caller prints it.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class AverageMeter:
    def __init__(self):
        self.values = []

    def update(self, value):
        self.values.append(value)
        if len(self.values) > 1:
            self.values[-1] *= 0.1
            self.values[-1] += 0.9 * self.values[-2]


meter = AverageMeter()
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    meter.update(loss)
    print(f"smoothed {loss:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
