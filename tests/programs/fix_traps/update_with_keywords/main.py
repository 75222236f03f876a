# `history[...].append(loss.item())` breaks it: the list went into the dict by `update`, and is read by name.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

train_losses = []
history = {}
history.update(train=train_losses, name="baseline")
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    history["train"].append(loss)
print(f"{torch.stack(train_losses).mean():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
