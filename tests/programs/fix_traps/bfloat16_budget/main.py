# `spent += loss.item()` breaks it: a bfloat16 sum rounds otherwise than a float, so training stops at another step.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(400, 4).bfloat16(), torch.randint(0, 3, (400,))
loader = DataLoader(TensorDataset(X, Y), batch_size=1)
model = nn.Linear(4, 3).bfloat16()
opt = torch.optim.SGD(model.parameters(), lr=0.01)

spent, steps = 0.0, 0
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    steps += 1
    spent += loss
    if spent > 350:
        break
print("steps", steps)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
