# Dropping `Variable` breaks it: another file also reads the tensor that now requires grad.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from prior import scale, start

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for x, y in loader:
    x = x * scale + start
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"{scale.grad.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
