# `.item()` or `.detach()` on `out.aux` breaks it: `__post_init__` sets the field to None when it is small.
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


@dataclass
class Losses:
    main: torch.Tensor
    aux: torch.Tensor

    def __post_init__(self):
        for name, value in vars(self).items():
            if value < 0.01:
                setattr(self, name, None)


penalties = []
for x, y in loader:
    opt.zero_grad()
    logits = model(x)
    out = Losses(F.cross_entropy(logits, y), F.relu(logits.abs() - 5).mean())
    out.main.backward()
    opt.step()
    penalties.append(out.aux)
print("inactive steps", penalties.count(None))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
