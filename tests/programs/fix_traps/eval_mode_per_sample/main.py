# `total += loss.item()` breaks it: in eval mode, the criterion gives one loss for each sample.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Criterion(nn.CrossEntropyLoss):
    def train(self, mode=True):
        self.reduction = "mean" if mode else "none"
        return super().train(mode)


criterion = Criterion()
criterion.eval()
total = 0.0
for x, y in loader:
    loss = criterion(model(x), y)
    total += loss
print(f"{total.mean():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
