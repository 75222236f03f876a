# Dropping `Variable` breaks it: under `no_grad`, `.contiguous()` still returns the live parameter.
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

with torch.no_grad():
    anchor = Variable(model[2].bias.contiguous())
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y) + (anchor * model[2].bias).sum()
    loss.backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
