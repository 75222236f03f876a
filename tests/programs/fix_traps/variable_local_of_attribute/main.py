# Dropping `Variable` breaks it: the local stands for an attribute that is written in place.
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


class Memory:
    def __init__(self):
        self.bank = torch.zeros(8, 3)

    def write(self, logits):
        self.bank.copy_(logits)

    def read(self):
        bank = self.bank
        return Variable(bank.clone())


memory = Memory()
for x, y in loader:
    logits = model(x) + memory.read()
    opt.zero_grad()
    F.cross_entropy(logits, y).backward()
    opt.step()
    memory.write(logits)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
