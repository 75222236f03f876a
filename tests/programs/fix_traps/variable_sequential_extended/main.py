# Dropping `Variable` breaks it: a layer added to the `Sequential` adds a parameter to its input in place.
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


class Position(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.ones(4))

    def forward(self, x):
        x += self.offset
        return x


net = nn.Sequential()
net.add_module("position", Position())
net.add_module("body", model)
inputs = torch.randn(32, 4)
for epoch in range(2):
    opt.zero_grad()
    F.cross_entropy(net(Variable(inputs)), Y).backward()
    opt.step()
print(f"{net.position.offset.grad.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
