# `x.requires_grad_()` breaks it: `cycle` replays the same batches, so their gradients pile up.
import itertools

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

for step, (x, y) in zip(range(8), itertools.cycle(loader)):
    inputs = Variable(x, requires_grad=True)
    opt.zero_grad()
    F.cross_entropy(model(inputs), y).backward()
    opt.step()
    print(f"{inputs.grad.norm():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
