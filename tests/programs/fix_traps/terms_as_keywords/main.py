# `losses[key] = loss.item()` breaks it: the dict goes by `**` to named parameters, which must be tensors.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def report(step0, step3, **others):
    print(f"gain {torch.relu(step0 - step3 + 1):.3f}")


losses = {}
for step, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    losses[f"step{step}"] = loss
report(**losses)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
