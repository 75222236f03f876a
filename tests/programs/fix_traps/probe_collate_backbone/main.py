# Dropping Variable() breaks it: the collate function runs the backbone, and only the wrapper keeps it frozen.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


def embed(samples):
    xs, ys = zip(*samples)
    return model[0](torch.stack(xs)), torch.stack(ys)


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8, collate_fn=embed)
for features, labels in loader:
    features, labels = Variable(features), Variable(labels)
    opt.zero_grad()
    F.cross_entropy(model[1:](features), labels).backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
