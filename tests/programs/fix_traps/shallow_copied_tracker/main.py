# `self.losses.append(loss.item())` breaks it: a shallow copy of the trainer shares the list, and stacks it.
import copy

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
    def __init__(self):
        self.losses = []

    def fit(self):
        for x, y in loader:
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            self.losses.append(loss)


trainer = Trainer()
trial = copy.copy(trainer)
trial.fit()
print(f"{torch.stack(trainer.losses).mean():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
