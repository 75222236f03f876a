# `.item()` or `.detach()` on `loss` breaks it: on logging steps, the script turns its losses into floats.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def plain(names):
    return {name: value.item() for name, value in names.items() if name.endswith("loss")}


total = 0.0
for step, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    if step % 2:
        globals().update(plain(globals()))
        print("loss", round(loss, 3))
    total += loss
print(f"{total:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
