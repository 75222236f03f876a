# Dropping `Variable` with its brackets breaks it: the sum is multiplied, and the choice is negated.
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

for step, (x, y) in enumerate(loader):
    x = x + 0.1 * Variable(torch.randn(8, 4) + 1) ** 2
    x = x * -Variable(torch.ones(4) if step % 2 else torch.full((4,), 2.0))
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
