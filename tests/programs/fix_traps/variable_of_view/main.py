# Dropping `Variable` breaks it: the new tensor is a view, and `detach_()` refuses views.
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

state = Variable(torch.zeros(32).view(8, 4))
for x, y in loader:
    state.detach_()
    opt.zero_grad()
    logits = model(x + state)
    F.cross_entropy(logits, y).backward()
    opt.step()
    state = 0.5 * state + logits.mean()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
