# `total += loss.item()` breaks it: `assert_close` refuses to compare a float with a tensor.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

expected = F.cross_entropy(model(X), Y)
total = 0.0
for x, y in loader:
    loss = F.cross_entropy(model(x), y)
    total += loss
torch.testing.assert_close(total / len(loader), expected)
print("batched loss matches")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
