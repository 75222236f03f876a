# `losses.append(loss.item())` breaks it: the list leaves in an exception, and the handler calls tensor methods.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Diverged(Exception):
    pass


def train():
    losses = []
    for x, y in loader:
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        losses.append(loss)
        if len(losses) > 2 and loss > 0.5:
            raise Diverged(losses)


try:
    train()
except Diverged as error:
    print("finite:", [bool(value.isfinite()) for value in error.args[0]])
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
