# `start.requires_grad_()` breaks it: the two leaves become one, and share a gradient.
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

start = torch.ones(4)
scale = Variable(start, requires_grad=True)
shift = Variable(start, requires_grad=True)
for x, y in loader:
    x = x * scale + shift
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"{scale.grad.sum():.3f} {shift.grad.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
