# `total + loss.item()` breaks it: the loss has shape (1,), and `sum` iterates over the total.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

total = 0.0
for x, y in loader:
    opt.zero_grad()
    loss = model(x)[:, :1].pow(2).mean(0)
    loss.backward()
    opt.step()
    total = total + loss
print(f"{sum(total):.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
