# Dropping `Variable` breaks it: the noise is scaled by a learned tensor, which would get a gradient.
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

sigma = torch.ones(4, requires_grad=True)
opt.add_param_group({"params": [sigma]})
for x, y in loader:
    x = x + Variable(torch.randn(8, 4).mul_(sigma))
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"{sigma.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
