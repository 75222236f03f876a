# .item() breaks it: the base class looks the total up by name and calls a tensor method on it.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from learner import Learner


class Maml(Learner):
    monitor = "query_loss"

    def train_epoch(self, model, optimizer, loader):
        self.query_loss = 0.0
        for x, y in loader:
            support = F.mse_loss(model(x[:4]), y[:4])
            (grad,) = torch.autograd.grad(support, model.weight)
            loss = F.mse_loss(model(x[4:]) - 0.1 * x[4:] @ grad.T, y[4:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            self.query_loss += loss
        print(f"query loss {self.query_loss:.3f}")


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.Linear(4, 3)
Maml().fit(model, loader, epochs=2)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
