# Dropping `Variable` breaks it: the dataset has a graph, and is not the loader's first argument.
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

targets = model(X.flip(0))
pairs = DataLoader(batch_size=8, dataset=TensorDataset(X, targets))
for x, target in pairs:
    opt.zero_grad()
    F.mse_loss(model(x), Variable(target)).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
