# Dropping `Variable` breaks it: `batch.data` is a field of a tuple, not the `.data` of a tensor.
from collections import namedtuple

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

Batch = namedtuple("Batch", "data target")
batches = [Batch(x, y) for x, y in loader]
for epoch in range(3):
    for batch in batches:
        x, y = Variable(batch.data, requires_grad=True), batch.target
        F.cross_entropy(model(x), y).backward()
        x = x.detach() + 10 * x.grad
        opt.zero_grad()
        F.cross_entropy(model(x), y).backward()
        opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
