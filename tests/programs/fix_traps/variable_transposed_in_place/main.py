# `x` for `Variable(x)` breaks it: `t_()` would transpose the dataset's own tensor, and the second epoch fails.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
time_major = [(x.t().clone(), y) for x, y in zip(X.split(8), Y.split(8))]
loader = DataLoader(time_major, batch_size=None)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for epoch in range(2):
    for x, y in loader:
        x = Variable(x)
        x.t_()
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
