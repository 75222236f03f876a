# `p.grad.detach()` breaks it: a frozen layer has no gradient, and `Variable` makes an empty tensor of None.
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

model[0].requires_grad_(False)
for x, y in loader:
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
    flat = torch.cat([Variable(p.grad).flatten() for p in model.parameters()])
    print(f"{flat.norm():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
