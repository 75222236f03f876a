# `total += loss.item()` breaks it: `as_tensor` makes float32 of a float, and `dot` wants float64.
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
total = 0.0
for x, y in loader:
    x = x.double()
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    total += loss
score = torch.as_tensor(total).reshape(1).dot(torch.ones(1, dtype=torch.float64))
print(f"{score:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
