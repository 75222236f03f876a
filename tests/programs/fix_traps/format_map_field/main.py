# `log[key] = loss.item()` breaks it: the template reads an attribute of an entry.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

log = {}
for step, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    log[f"step{step}"] = loss
print("{step0.data:.3f} to {step3.data:.3f}".format(**log))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
