# `mean` for `Variable(mean)` breaks it: assigning `.data` would change the first mean too.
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

mean = torch.zeros(4)
running = Variable(mean)
for x, y in loader:
    running.data = 0.9 * running + 0.1 * x.mean(0)
    x = x - running
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"drift {(running - mean).norm():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
