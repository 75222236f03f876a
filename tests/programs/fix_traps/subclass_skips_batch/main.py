# `.item()` or `.detach()` on `loss` breaks it: the subclass's `step` gives 0 for a skipped batch.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Trainer:
    def step(self, x, y):
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    def fit(self):
        total = 0.0
        for x, y in loader:
            loss = self.step(x, y)
            total += loss
        print(f"{total:.3f}")


class Selective(Trainer):
    def step(self, x, y):
        return super().step(x, y) if x.mean() > 0 else 0


Selective().fit()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
