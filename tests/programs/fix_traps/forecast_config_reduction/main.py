# .item() breaks it: the config turns the reduction off, so the loss has one value for each horizon.
import json

import torch
from torch import nn

CONFIG = json.loads('{"criterion": {"reduction": "none"}, "lr": 0.05}')

torch.manual_seed(0)
series = torch.sin(torch.arange(20) / 3)
window_loader = [(series[i:i + 4], series[i + 4:i + 7]) for i in range(12)]
model = nn.Linear(4, 3)
opt = torch.optim.SGD(model.parameters(), lr=CONFIG["lr"])
criterion = nn.L1Loss(**CONFIG["criterion"])

error = 0.0
for past, future in window_loader:
    loss = criterion(model(past), future)
    opt.zero_grad()
    loss.backward(torch.ones_like(loss))
    opt.step()
    error += loss
print("MAE by horizon", *map("{:.3f}".format, error / 12))
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
