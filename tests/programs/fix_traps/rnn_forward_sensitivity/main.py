# .item() or .detach() breaks it: the total carries a forward-mode tangent, which is read after the loop.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from probes import describe, perturbed

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 3), nn.Tanh())
loader = DataLoader(TensorDataset(torch.randn(8, 3), torch.randn(8, 3)), batch_size=2)

with perturbed(torch.zeros(2, 3)) as hidden:
    total = 0.0
    for x, y in loader:
        hidden = model(torch.cat([x, hidden], dim=1))
        loss = ((hidden - y) ** 2).mean()
        total += loss
    print(describe(total))
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
