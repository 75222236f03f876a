# `weight.detach()` for `Variable(weight.data)` breaks it: autograd then sees the clipping, and raises.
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

weight = model[2].weight
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    raw = Variable(weight.data)
    raw.clamp_(-0.2, 0.2)
    loss.backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
