# `.item()` or `.detach()` on `loss` breaks it: the decorator backpropagates the total that the generator yields.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from engine import driven_by

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


@driven_by(opt)
def epochs(count):
    for epoch in range(count):
        total = 0.0
        for x, y in loader:
            loss = F.cross_entropy(model(x), y)
            total += loss
        yield epoch, total


epochs(2)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
