# Crashes memlint: the method `train` calls `.train()` on its own parameter.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Trainer:
    def train(self, model, loader):
        model.train()
        for x, y in loader:
            opt.zero_grad()
            loss = F.cross_entropy(model(Variable(x)), y)
            loss.backward()
            opt.step()


Trainer().train(model, loader)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
