# `.item()` or `.detach()` on `loss` breaks it: tensors hash by identity, so the stored copy is no key of `batch_of`.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

losses, batch_of = [], {}
for index, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    batch_of[loss] = index
    losses.append(loss)
print("hardest batch", batch_of[max(losses)])
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
