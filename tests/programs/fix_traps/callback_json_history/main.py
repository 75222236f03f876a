# .item() breaks it: only tensors go through the JSON encoder's default hook, which rounds them for the log.
import json

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def encode(tensor):
    return round(tensor.item(), 3)


def fit(model, optimizer, loader):
    history = {"loss": []}
    for x, y in loader:
        loss = F.cross_entropy(model(x), y, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history["loss"].append(loss)
    print(json.dumps(history, default=encode))


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
fit(model, opt, loader)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
