# `total += loss.item()` breaks it: the function runs under `vmap`, which refuses `.item()`.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def evaluate(noise):
    total = 0.0
    for x, y in zip(X.split(8), Y.split(8)):
        loss = F.cross_entropy(model(x + noise), y)
        total += loss
    return noise.norm()


print(f"{torch.vmap(evaluate)(torch.randn(3, 4)).sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
