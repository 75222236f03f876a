# `losses.append(loss.item())` breaks it: the list is in the optimizer's group, where a step hook reads it.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def polyak_rate(optimizer, args, kwargs):
    for group in optimizer.param_groups:
        if group["recent"]:
            group["lr"] = 0.1 * group["recent"][-1].clamp(max=1.0).item()


losses = []
opt = torch.optim.SGD([dict(params=model.parameters(), recent=losses)], lr=0.1)
opt.register_step_pre_hook(polyak_rate)
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    losses.append(loss)
print(len(losses), "steps")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
