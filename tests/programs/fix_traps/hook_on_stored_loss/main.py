# `.item()` or `.detach()` on `loss` breaks it: a hook on the stored loss halves its gradient.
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
    losses.append(loss)
    *_, newest = losses
    newest.register_hook(lambda grad: grad / 2)
    loss.backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
