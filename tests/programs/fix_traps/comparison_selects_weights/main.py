# `total += loss.item()` breaks it: the comparison is the condition of `torch.where`, which takes no bool.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

best, best_bias = 100.0, model[2].bias.detach().clone()
for epoch in range(2):
    total = 0.0
    for x, y in loader:
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        total += loss
    improved = total < best
    best_bias = torch.where(improved, model[2].bias.detach(), best_bias)
print(f"{best_bias.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
