# `.item()` or `.detach()` on `loss` breaks it: the objective collects `aux_total` from every module.
from operator import attrgetter

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(4, 3)
        self.aux_total = 0.0

    def balance(self, loader):
        self.aux_total = 0.0
        for x, y in loader:
            loss = F.cross_entropy(self.gate(x), y)
            self.aux_total += loss


router = Router()
model = nn.ModuleDict({"body": model, "router": router})
opt = torch.optim.SGD(model.parameters(), lr=0.1)
router.balance(loader)
terms = map(attrgetter("aux_total"), filter(lambda m: isinstance(m, Router), model.modules()))
(F.cross_entropy(model["body"](X), Y) + sum(terms)).backward()
opt.step()
print(f"{router.gate.weight.abs().sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
