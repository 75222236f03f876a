# Dropping `Variable` with its brackets breaks it: the second line of the sum becomes a statement of its own.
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

for x, _ in loader:
    target = Variable(
        torch.ones(8, 3)
        - 0.1 * torch.rand(8, 3)  # label smoothing
    )
    opt.zero_grad()
    F.binary_cross_entropy_with_logits(model(x), target).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
