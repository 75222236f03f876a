# Crashes memlint: `self.net` is bound to an attribute of `self.net`.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Trainer:
    def __init__(self):
        self.net = nn.DataParallel(model)

    def fit(self):
        self.net = self.net.module
        outputs = []
        for x, y in loader:
            logits = self.net(x)
            outputs.append(logits.mean())
        print(len(outputs))


Trainer().fit()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
