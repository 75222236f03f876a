# .item() breaks it: the stored loss is scaled in place afterwards, and the report relies on that.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def backward_scaled(value, steps):
    value /= steps
    value.backward()


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
history = []
for step, (x, y) in enumerate(loader, 1):
    loss = F.cross_entropy(model(x), y)
    history.append(loss)
    backward_scaled(loss, 2)
    if step % 2 == 0:
        opt.step()
        opt.zero_grad()
print(f"loss per update {sum(history) / 2:.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
