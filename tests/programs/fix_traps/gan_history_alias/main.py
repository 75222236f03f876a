# .item() breaks it: the total is one tensor updated in place, and the dashboard holds it from the first step on.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
generator, model = nn.Linear(2, 4), nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)

dashboard = {}
d_total = 0
for real, _ in loader:
    fake = generator(torch.randn(8, 2)).detach()
    d_loss = F.softplus(-model(real)).mean() + F.softplus(model(fake)).mean()
    opt.zero_grad()
    d_loss.backward()
    opt.step()
    d_total += d_loss
    dashboard.setdefault("discriminator", d_total)
for title, value in dashboard.items():
    print(f"{title} {value:.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
