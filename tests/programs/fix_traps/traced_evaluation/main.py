# `total += loss.item()` breaks it: `jit.trace` records the number as a constant, so new inputs give the old loss.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def evaluate(inputs, labels):
    total = 0.0
    for x, y in DataLoader(TensorDataset(inputs, labels), batch_size=8):
        loss = F.cross_entropy(model(x), y)
        total += loss
    print(f"traced at {total:.3f}")
    return torch.ones(1).masked_fill(torch.as_tensor(total > 6), 0)


class Monitor(nn.Module):
    def __init__(self, net, function):
        super().__init__()
        self.net, self.forward = net, function


healthy = torch.jit.trace(Monitor(model, evaluate), (X, Y), check_trace=False)
print(int(healthy(X, Y)), int(healthy(50 * X, Y)))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
