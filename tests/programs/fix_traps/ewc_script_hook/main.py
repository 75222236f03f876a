# .item() or .detach() breaks it: a hook in another file reads the script's total and differentiates it for EWC.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ewc

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Linear(4, 3)

nll = 0
for x, y in loader:
    loss = F.cross_entropy(model(x), y)
    nll += loss
print(f"task nll {nll:.3f}")
ewc.on_task_end()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
