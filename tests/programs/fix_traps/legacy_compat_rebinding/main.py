# Rewriting the call breaks it: setup() rebinds the global Variable to a wrapper that also casts to double.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


def setup(double):
    global Variable
    if double:
        plain = Variable
        Variable = lambda data, **options: plain(data.double(), **options)


def train(model, optimizer, loader):
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(Variable(x)), y).backward()
        optimizer.step()


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
setup(double=True)
train(model.double(), opt, loader)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
