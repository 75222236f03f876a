# `losses.append(loss.item())` breaks it: `max` returns the stored tensor itself, and `*=` caps the spike in the list.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

losses = []
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    losses.append(loss)
spike = max(losses)
spike *= 0.5
print(f"{sum(losses) / len(losses):.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
