# `total += loss.item()` breaks it: a vector of task weights broadcasts the scalar loss to two values.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

log_var = nn.Parameter(torch.tensor([0.0, 0.5]))
total = 0.0
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss = loss * torch.exp(-log_var) + log_var
    loss.backward(torch.ones(2))
    opt.step()
    total += loss
print("diverged" if any(total > 100) else "stable")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
