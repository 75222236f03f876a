# `losses.append(ce.item())` breaks it: `loss` is the same tensor, and `+=` adds the penalty to it.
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
    loss = ce = F.cross_entropy(model(x), y)
    losses.append(ce)
    loss += 0.1 * model[0].weight.norm()
    loss.backward()
    opt.step()
print(f"{sum(losses):.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
