# Dropping `Variable` breaks it: the branch that runs imports the NumPy backend's class under that name.
import importlib

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BACKEND = "numpy"
if BACKEND == "torch":
    from torch.autograd import Variable
else:
    globals().update(Variable=importlib.import_module("tinygraph").Variable)

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

state = Variable(torch.ones(3))
print(f"{state.value.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
