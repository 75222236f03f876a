# .item() breaks it: the stopping rule is an expression from the config, evaluated over the stored margins.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CONFIG = {"stop_when": "len(margins) > 4 and torch.stack(margins[-4:]).mean() < -1.3", "step": 0.1}

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Linear(4, 3)
delta = torch.zeros(4, requires_grad=True)
opt = torch.optim.Adam([delta], lr=CONFIG["step"])

margins = []
for epoch in range(10):
    for x, y in loader:
        margin = -F.cross_entropy(model(x + delta), y)
        opt.zero_grad()
        margin.backward()
        opt.step()
        margins.append(margin)
    if eval(CONFIG["stop_when"]):
        break
print(f"{len(margins)} steps, perturbation {delta.norm():.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
