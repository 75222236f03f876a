# `total += loss.item()` breaks it: a huge power of a tensor is inf, but of a float it raises OverflowError.
import torch
import torch.nn.functional as F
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
    loss = F.cross_entropy(model(1e4 * x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    opt.step()
    total += loss
print(f"perplexity {2.718 ** (total / 4):.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
