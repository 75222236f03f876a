# `x` for `Variable(x)` breaks it: the collate function tags the batch, and `Variable` drops the tag.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


def collate(samples):
    x, y = torch.utils.data.default_collate(samples)
    x.importance = 1 + y.float().mean()
    return x, y


torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8, collate_fn=collate)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for x, y in loader:
    x = Variable(x)
    loss = getattr(x, "importance", 1.0) * F.cross_entropy(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
