# Crashes memlint: `self.hidden` is bound to its own `.data`, to cut the graph.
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


class Cell:
    def __init__(self):
        self.hidden = torch.zeros(8, 3)

    def run(self, x):
        self.hidden = self.hidden.data
        return model(x) + Variable(self.hidden)


cell = Cell()
for x, y in loader:
    opt.zero_grad()
    F.cross_entropy(cell.run(x), y).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
