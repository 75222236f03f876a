# `total + loss.item()` breaks it: the float64 term no longer promotes the float32 total, which `lerp_` then refuses.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
model.double()

smoothed = torch.ones((), dtype=torch.float64)
total = torch.zeros(1).sum()
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x.double()), y)
    loss.backward()
    opt.step()
    total = total + loss
smoothed.view(1).lerp_(total.detach().view(1), 0.1)
print(f"{smoothed:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
