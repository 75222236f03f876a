# `noise().detach().requires_grad_(coin())` breaks it: the two arguments draw random numbers in the other order.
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


def coin():
    return bool(torch.rand(()) < 0.5)


def noise():
    return torch.randn(8, 4)


for x, y in loader:
    x = x + Variable(requires_grad=coin(), data=noise())
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
