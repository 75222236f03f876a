# `offset.item()` in the appended pair breaks it: it is a view of a parameter, which the optimizer keeps changing.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

trace = []
for x, y in loader:
    opt.zero_grad()
    logits = model(x)
    offset = model[2].bias[0]
    loss = F.cross_entropy(logits, y) + offset**2
    loss.backward()
    opt.step()
    trace.append((loss, offset))
for loss, offset in trace:
    print(f"loss {loss:.3f}, offset {offset:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
