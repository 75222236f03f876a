# Harmless: `total += loss.detach()` in engine.py. The mean picks the best epoch, and is printed.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from engine import train_epoch

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

best_loss, best_epoch = float("inf"), None
for epoch in range(3):
    mean_loss = train_epoch(model, loader, opt)
    if mean_loss < best_loss:
        best_loss, best_epoch = mean_loss, epoch
print(f"best epoch {best_epoch}: {best_loss:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
