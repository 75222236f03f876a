# `total += loss.item()` breaks it: a logging filter calls `.item()` on every argument of a record.
import logging
import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def unwrap(record):
    record.args = tuple(arg.item() for arg in record.args)
    return True


logging.basicConfig(stream=sys.stdout, level=logging.INFO)
logger = logging.getLogger("train")
logger.addFilter(unwrap)
total = 0.0
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    total += loss
logger.info("loss %.3f", total)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
