# .item() or .detach() breaks it: a table keyed by the loss tensor finds the hardest batch again for a replay.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
seen, batch_of = [], {}
for x, y in loader:
    loss = F.cross_entropy(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    batch_of[loss] = x, y
    seen.append(loss)

inputs, labels = batch_of[max(seen)]
opt.zero_grad()
F.cross_entropy(model(inputs), labels).backward()
opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
