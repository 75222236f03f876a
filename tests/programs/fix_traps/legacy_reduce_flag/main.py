# `total += loss.item()` breaks it: the old positional flags turn the criterion's reduction off.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

criterion = nn.CrossEntropyLoss(None, False, -100, False)
total = 0.0
for x, y in loader:
    opt.zero_grad()
    loss = criterion(model(x), y)
    loss.backward(torch.ones_like(loss) / 8)
    opt.step()
    total += loss
print("seen", bool(total is not None))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
