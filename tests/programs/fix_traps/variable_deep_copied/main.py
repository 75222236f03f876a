# Dropping `Variable` breaks it: `ones_like` asks for gradients, so the product cannot be deep-copied.
import copy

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

gate = Variable(torch.ones_like(X[0], requires_grad=True) * 0.5)
saved = copy.deepcopy(gate)
for x, y in loader:
    x = x * saved
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
