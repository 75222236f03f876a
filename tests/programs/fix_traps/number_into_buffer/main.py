# `total += loss.item()` breaks it: the attribute is a registered buffer, which takes only tensors.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Record(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last_loss", torch.zeros(()))


record = Record()
total = 0.0
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    total += loss
record.last_loss = total / len(loader)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
