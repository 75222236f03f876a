# Dropping `Variable` breaks it: `bernoulli_` and `fill_` take on the graph of a tensor argument.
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

for x, y in loader:
    logits = model(x)
    target = Variable(torch.empty(8, 3).fill_(logits.max()))
    mask = Variable(torch.empty(8, 3).bernoulli_(logits.sigmoid()))
    opt.zero_grad()
    F.mse_loss(logits * mask, target).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
