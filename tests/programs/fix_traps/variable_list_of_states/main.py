# Dropping `Variable` breaks it: the list starts with zeros, and later holds states with a graph.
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

hidden = [torch.zeros(8, 3)]
for x, y in loader:
    hidden[0] = model(x) + Variable(0.5 * hidden[0])
    opt.zero_grad()
    F.cross_entropy(hidden[0], y).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
