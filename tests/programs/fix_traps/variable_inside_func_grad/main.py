# `.requires_grad_()` breaks it: `torch.func.grad` refuses that method inside the function it transforms.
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


def objective(weight):
    hidden = Variable(torch.zeros(32, 3), requires_grad=True)
    return F.cross_entropy(X @ weight + hidden, Y)


gradient = torch.func.grad(objective)(torch.ones(4, 3))
print(f"{gradient.norm():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
