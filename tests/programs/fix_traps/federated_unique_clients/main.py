# .item() breaks it: the losses are dict keys, and two clients with equal losses are distinct only as tensors.
import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Linear(4, 3)
nn.init.zeros_(model.weight)
nn.init.zeros_(model.bias)

client_losses, updates = [], []
for x, y in loader:
    local = copy.deepcopy(model)
    loss = F.cross_entropy(local(x), y)
    loss.backward()
    client_losses.append(loss)
    updates.append(local.weight.grad)

update_of = dict(zip(client_losses, updates))
for key in sorted(update_of)[:3]:
    model.weight.data -= 0.1 * update_of[key]
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
