# `x` for `Variable(x)` breaks it: a later line turns gradients on for the same tensor.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

prototype = torch.ones(4)
for x, y in loader:
    x = x * Variable(prototype) + prototype
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
    prototype.requires_grad = True
print(f"{prototype.grad.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
