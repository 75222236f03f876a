# `x.detach().requires_grad_(args.saliency)` breaks it: `Variable` takes an int for the flag, and the method does not.
import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--saliency", type=int, default=1)
args = parser.parse_args()

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for x, y in loader:
    x = Variable(x, requires_grad=args.saliency)
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
print(f"saliency {x.grad.abs().sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
