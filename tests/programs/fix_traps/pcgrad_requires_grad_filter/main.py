# .detach() breaks it silently: the gradient surgery skips the entries that do not require grad.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import surgery

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.Linear(4, 3, bias=False)
objectives = {}
for task, (x, y) in enumerate(loader):
    loss = F.mse_loss(model(x), y)
    objectives[task] = loss
surgery.step(model.weight, globals()[surgery.LOSSES], lr=0.1)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
