# `x` for `Variable(x)` breaks it: the augmenter caches by tensor identity, so both views become the same.
import functools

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


@functools.cache
def augment(batch):
    return batch + torch.randn_like(batch)


for x, y in loader:
    opt.zero_grad()
    first, second = model(augment(x)), model(augment(Variable(x)))
    (F.cross_entropy(first, y) + F.mse_loss(first, second)).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
