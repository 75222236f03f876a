# Dropping `Variable` breaks it: `sign` gives the teacher a zero gradient, not None, so weight decay shrinks it.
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

teacher = nn.Linear(4, 3)
opt = torch.optim.SGD([*model.parameters(), *teacher.parameters()], lr=0.1, weight_decay=0.5)
for x, _ in loader:
    opt.zero_grad()
    codes = Variable(teacher(x).sign())
    F.mse_loss(model(x), codes).backward()
    opt.step()
print(f"{teacher.weight.norm():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
